import { createStorefrontApiClient } from '@shopify/storefront-api-client';
import { api, id, key, show } from '../page.js';

const client = createStorefrontApiClient({
  storeDomain: api,
  apiVersion: '2026-10',
  publicAccessToken: key,
  // The client insists on HTTPS, which the mock does not speak.
  customFetchApi: (url, options) => fetch(url.replace('https:', 'http:'), options),
});
const { data } = await client.request('query Product($id: ID!) { product(id: $id) { name price } }', {
  variables: { id },
});
show(data.product);
