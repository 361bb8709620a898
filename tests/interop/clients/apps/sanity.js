import { createClient } from '@sanity/client';
import { api, id, show } from '../page.js';

const client = createClient({
  projectId: 'shop1',
  dataset: 'production',
  apiVersion: '2026-01-01',
  apiHost: api,
  useProjectHostname: false,
  useCdn: false,
});
show(await client.fetch('*[_type == "product" && sku == $id][0]{name, price}', { id }));
