import { createClient } from '@supabase/supabase-js';
import { api, id, key, show } from '../page.js';

const { data } = await createClient(api, key).from('products').select('name, price').eq('id', id).single();
show(data);
