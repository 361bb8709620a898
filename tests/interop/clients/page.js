/* global document, location, KEY */

// What every app shares: the row that its address names, a key that the build put in, and how a row is shown.
const [, app, row] = location.pathname.split('/');
export const id = Number(row);
export const key = KEY + app;
export const { api } = document.querySelector('main').dataset;

export function show({ name, price }) {
  document.title = name;
  document.querySelector('main').innerHTML =
    `<h1>${name}</h1><p>EUR ${price}</p>` +
    '<p>It is sturdy, made of fine things, and described at enough length to be real content.</p>'.repeat(4);
}
