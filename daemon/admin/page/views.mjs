// Pages, Crawlers and Audit. Each asks the daemon, and gives the elements to show.
import { get } from './api.mjs';
import { count, make, note, span, table, targetLink, viewLink, when } from './show.mjs';

/** @typedef {import('./api.mjs').PageList} PageList */
/** @typedef {import('./show.mjs').Content} Content */
/** @typedef {Record<string, string>} Query */

/** @type {(title: string, ...children: Content[]) => HTMLElement} */
const card = (title, ...children) => make('section', { class: 'card' }, make('h2', {}, title), ...children);

/** @type {(query: Query) => Promise<Content[]>} */
async function pages(query) {
  /** @type {PageList} */
  const { pages: list, next } = await get('v1/pages', { ...query, limit: '50' });
  const narrowed = query.finding ? `With the finding ${query.finding}. ` :
    query.unfetched_by ? `Listed, but never fetched by ${query.unfetched_by} crawler. ` : '';
  return [
    make('p', {}, ...(narrowed ? [narrowed, viewLink({ view: 'pages' }, 'Show all')] : [])),
    table(['Page', 'State', 'Status', 'Rendered', 'Verified'], list, (page) => [
      span(targetLink(page.url), note(page.title ?? '')),
      span(make('span', { class: `word ${page.state === 'current' ? 'good' : 'warn'}` }, page.state.replace('_html', ' HTML')), note(page.failure ?? '')),
      String(page.status ?? '–'),
      when(page.rendered_at),
      span(page.verified ? 'Yes' : 'No', ...page.unverified_because.map((why) => note(why))),
    ], next ? 'None so far.' : 'No page matches.', ({ url }) => url),
    make('p', {}, next ? viewLink({ ...query, after: next }, 'Next pages') : ''),
  ];
}

/** @type {(list: import('./api.mjs').Requested[]) => HTMLElement} */
const requested = (list) => table(['URL', 'Requests', 'Status', 'Latest'], list, ({ url, requests, status, at }) =>
  [targetLink(url), count(requests), String(status), when(at)], 'None', ({ url }) => url);

/** @type {(query: Query) => Promise<Content[]>} */
async function crawlers({ crawler = '' }) {
  /** @type {[import('./api.mjs').Crawlers, { crawls: import('./api.mjs').Crawl[] }, PageList]} */
  const [report, { crawls }, unfetched] = await Promise.all([
    get('v1/crawlers', { crawler }),
    get('v1/crawls', { crawler, limit: '20' }),
    get('v1/pages', { unfetched_by: crawler || 'any', limit: '10' }),
  ]);
  const days = [...new Set(report.days.map(({ day }) => day))].slice(0, 7);
  const names = [...new Set(report.days.map((row) => row.crawler))];
  /** @type {(name: string, day: string) => string} */
  const requests = (name, day) => count(report.days.find((row) => row.crawler === name && row.day === day)?.requests ?? 0);
  return [
    card('Requests by crawler and day (UTC)',
      table(['Crawler', ...days], names, (name) =>
        [viewLink({ view: 'crawlers', crawler: name }, name), ...days.map((day) => requests(name, day))], 'No crawler has come yet.', (name) => name),
      note('Crawlers are named by their user agent, which anyone can send. ', crawler ? viewLink({ view: 'crawlers' }, 'Show all crawlers') : '')),
    make('div', { class: 'pair' },
      card('Most requested', requested(report.most_requested)),
      card('Latest requests', table(['When', 'Crawler', 'URL', 'Answer'], crawls, (crawl) =>
        [when(crawl.at), crawl.crawler, targetLink(crawl.url), `${crawl.status} ${crawl.answer}`], 'None', ({ at, url }) => at + url))),
    make('div', { class: 'pair' },
      card('Listed, but never fetched', table(['Page'], unfetched.pages, ({ url }) => [targetLink(url)], 'None', ({ url }) => url),
        unfetched.next ? viewLink({ view: 'pages', unfetched_by: crawler || 'any' }, 'Show all') : ''),
      card('Asked for, but in no sitemap', requested(report.unlisted))),
  ];
}

/** @type {() => Promise<Content[]>} */
async function audit() {
  /** @type {{ findings: (import('./api.mjs').Finding & { pages: number })[], audited: number, unaudited: number }} */
  const { findings, audited, unaudited } = await get('v1/audit');
  return [
    make('h2', {}, `Pages audited: ${count(audited)}${unaudited ? `, and ${count(unaudited)} to come` : ''}`),
    table(['Finding', 'Severity', 'Pages', 'What to do'], findings, ({ kind, severity, pages: number, advice }) => [
      span(viewLink({ view: 'pages', finding: kind }, kind.replaceAll('_', ' '))),
      make('span', { class: severity === 'error' ? 'bad' : 'warn' }, severity),
      count(number),
      advice,
    ], 'Nothing is wrong with them.', ({ kind }) => kind),
  ];
}

/** @type {Map<string, (query: Query) => Promise<Content[]>>} */
export const views = new Map([['pages', pages], ['crawlers', crawlers], ['audit', audit]]);
