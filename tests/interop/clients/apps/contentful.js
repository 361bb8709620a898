import { createClient } from 'contentful';
import { api, id, key, show } from '../page.js';

const client = createClient({ space: 'shop1', accessToken: key, host: new URL(api).host, insecure: true });
const { items } = await client.getEntries({ content_type: 'product', 'fields.sku': id });
show(items[0].fields);
