import StoryblokClient from 'storyblok-js-client';
import { api, id, key, show } from '../page.js';

const client = new StoryblokClient({ accessToken: key }, `${api}/v2`);
const { data } = await client.get(`cdn/stories/products/${id}`, { version: 'published' });
show(data.story.content);
