import { ApolloClient, HttpLink, InMemoryCache, gql } from '@apollo/client';
import { api, id, show } from '../page.js';

const client = new ApolloClient({ link: new HttpLink({ uri: `${api}/apollo` }), cache: new InMemoryCache() });
const query = gql('query Product($id: ID!) { product(id: $id) { name price } }');
const { data } = await client.query({ query, variables: { id } });
show(data.product);
