// The same page in Vue, with its router and store, a lazy view, a transition and a title.
import { createPinia, defineStore } from 'pinia';
import { Transition, createApp, defineAsyncComponent, h, watchEffect } from 'vue';
import { RouterLink, RouterView, createRouter, createWebHistory, useRoute } from 'vue-router';

const useCategory = defineStore('category', {
  state: () => ({ data: null }),
  actions: {
    async load(id) {
      this.data = await (await fetch(`/api/c/${id}`)).json();
    },
  },
});

const Product = defineAsyncComponent(async () => ({ item, index }) =>
  h('article', { class: `c${index}` }, [
    h('h2', h(RouterLink, { to: `/p/${index}` }, () => item.name)), h('p', item.text), h('b', item.price)]));

const Category = {
  setup() {
    const category = useCategory();
    category.load(useRoute().params.id);
    watchEffect(() => (globalThis.document.title = category.data?.name ?? 'Shop'));
    const list = ({ name, items }) => h('main', [h('h1', name), items.map((item, index) => h(Product, { item, index }))]);
    return () => h(Transition, { name: 'fade' }, () => (category.data ? list(category.data) : h('p', 'Loading')));
  },
};

const routes = [{ path: '/c/:id', component: async () => Category }, { path: '/p/:id', component: Category }];
createApp(RouterView).use(createPinia()).use(createRouter({ history: createWebHistory(), routes })).mount('#root');
