import { Client, cacheExchange, fetchExchange } from '@urql/core';
import { api, id, show } from '../page.js';

const client = new Client({ url: `${api}/urql`, exchanges: [cacheExchange, fetchExchange] });
const { data } = await client.query('query Product($id: ID!) { product(id: $id) { name price } }', { id });
show(data.product);
