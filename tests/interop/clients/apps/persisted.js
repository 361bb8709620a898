import { ApolloClient, HttpLink, InMemoryCache, gql } from '@apollo/client';
import { PersistedQueryLink } from '@apollo/client/link/persisted-queries';
import { api, id, show } from '../page.js';

async function sha256(text) {
  const digest = await crypto.subtle.digest('SHA-256', new TextEncoder().encode(text));
  return Array.from(new Uint8Array(digest), (byte) => byte.toString(16).padStart(2, '0')).join('');
}

const link = new PersistedQueryLink({ sha256 }).concat(new HttpLink({ uri: `${api}/persisted` }));
const client = new ApolloClient({ link, cache: new InMemoryCache() });
const query = gql('query Product($id: ID!) { product(id: $id) { name price } }');
const { data } = await client.query({ query, variables: { id } });
show(data.product);
