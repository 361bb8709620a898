import { createClient } from '@supabase/supabase-js';
import { api, id, key, show } from '../page.js';

const client = createClient(api, key);
// Only the second function reads. Both take the same argument, as those of real apps do.
await client.rpc('count_view', { product_id: id });
const { data } = await client.rpc('get_product', { product_id: id });
show(data[0]);
