/** @import { watchDocument } from './watch.mjs' */

/**
 * What a tag says about the page, such as "description", or "" if it is no part of the page's identity.
 * @param {Element} element
 */
export function identityKey(element) {
  if (element instanceof HTMLTitleElement) return 'title';
  if (element instanceof HTMLLinkElement) {
    if (/^canonical$/i.test(element.rel.trim())) return 'canonical';
    return element.hreflang && `hreflang ${element.hreflang.toLowerCase()}`;
  }
  if (!(element instanceof HTMLMetaElement)) return '';
  const name = (element.getAttribute('property') || element.name).toLowerCase();
  return /^(?:description$|robots$|og:|twitter:|article:)/.test(name) ? name : '';
}

/**
 * The app's tags, or the shell's if the app gave none.
 * @template {Element} T
 * @param {T[]} tags
 * @param {WeakSet<Node>} served
 */
function preferScripted(tags, served) {
  const scripted = tags.filter((tag) => !served.has(tag));
  return scripted.length > 0 ? scripted : tags;
}

/**
 * The status and headers that the page declares, in Prerender's tags or Rendertron's.
 * @param {WeakSet<Node>} served
 */
export function declarationsOf(served) {
  /** @param {string} names */
  const tags = (names) => /** @type {HTMLMetaElement[]} */ ([...document.querySelectorAll(`meta:is(${names})`)]);
  const statuses = tags('[name=prerender-status-code i], [name="render:status_code" i]');
  return {
    status: preferScripted(statuses, served).pop()?.content.trim() ?? '',
    headers: tags('[name=prerender-header i], [name="render:header" i]').map((tag) => tag.content),
  };
}

/**
 * Which page this says it is: its address, its declarations, and a copy of each tag of the head that stays.
 * @param {ReturnType<typeof watchDocument>} watched
 */
export function identityOf({ served }) {
  /** @type {Map<string, Element[]>} */
  const byKey = new Map();
  for (const element of document.head?.querySelectorAll('title, link, meta') ?? []) {
    const key = identityKey(element);
    if (key) byKey.set(key, [...(byKey.get(key) ?? []), element]);
  }
  // Crawlers obey the strictest of several robots tags, so none of those is overruled.
  const kept = [...byKey].flatMap(([key, tags]) => (key === 'robots' ? tags : preferScripted(tags, served)));
  return {
    address: location.href,
    ...declarationsOf(served),
    tags: new Map(kept.map((tag) => [tag, /** @type {Element} */ (tag.cloneNode(true))])),
  };
}
