import { liteClient } from 'algoliasearch/lite';
import { api, id, key, show } from '../page.js';

const hosts = [{ url: new URL(api).host, protocol: 'http', accept: 'readWrite' }];
const client = liteClient('SHOP', key, { hosts });
const { results } = await client.search({ requests: [{ indexName: 'products', filters: `sku=${id}` }] });
show(results[0].hits[0]);
