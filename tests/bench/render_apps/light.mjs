// React alone: 48 products from one API call.
import { createElement as h, useEffect, useState } from 'react';
import { createRoot } from 'react-dom/client';

const { document, location } = globalThis;

function Product({ item, index }) {
  return h('article', { className: `c${index}` },
    h('h2', null, h('a', { href: `/p/${index}` }, item.name)), h('p', null, item.text), h('b', null, item.price));
}

function Page() {
  const [data, setData] = useState();
  useEffect(() => {
    fetch(`/api${location.pathname}`).then((answer) => answer.json()).then(setData);
  }, []);
  if (!data) return h('p', null, 'Loading');
  return h('main', null, h('h1', null, data.name),
    data.items.map((item, index) => h(Product, { key: index, item, index })));
}

createRoot(document.getElementById('root')).render(h(Page));
