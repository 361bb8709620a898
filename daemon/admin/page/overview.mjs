// The verdict, the notices and the overview, all from one status.
import { chart } from './chart.mjs';
import { brief, byId, changes, count, facts, make, note, span, table, targetLink, update, viewLink, when } from './show.mjs';

/** @typedef {import('./api.mjs').Status} Status */
/** @typedef {import('./api.mjs').Census} Census */

/** @type {(census: Census) => number} */
const pagesOf = ({ targets }) => targets.all - targets.not_html;
/** @type {(pages: number) => string} */
const pagesAre = (pages) => (pages === 1 ? '1 page is' : `${count(pages)} pages are`);

/**
 * The one thing that the reader most needs to know, and its colour.
 * @param {Status} status
 */
function verdict(status) {
  const { targets, sources, failing_sources: failing } = status;
  const pages = pagesOf(status);
  if (status.incidents.length) return ['bad', 'Many pages have turned worse at once. Crawlers keep getting the old snapshots.'];
  if (status.paused) return ['warn', 'Rendering is paused, so changes do not reach crawlers.'];
  const down = status.sites.filter((site) => 2 * site.failing_sources > site.sources && status.origins.includes(site.origins[0]));
  if (down.length && status.sites.length > 1) {
    return ['bad', `Probes are failing for ${down.map(({ name }) => name).join(', ')}, so changes go unseen. Check that the site answers.`];
  }
  if (2 * failing > sources) return ['bad', 'Probes are failing, so changes go unseen. Check that the site answers.'];
  if (targets.failing) return ['warn', `${pagesAre(targets.failing)} failing to render.`];
  if (pages === 0) return ['warn', 'No page is known yet.'];
  if (targets.rendered < pages) return ['accent', `${pagesAre(pages - targets.rendered)} waiting for a first render.`];
  if (targets.held) return ['warn', `${pagesAre(targets.held)} held, until it is clear that the site means it.`];
  if (targets.current < pages) return ['accent', `${pagesAre(pages - targets.current)} waiting for a new render. The rest are current.`];
  if (failing) return ['warn', 'Some probes are failing, so a change may go unseen.'];
  return ['good', 'All is well. Crawlers get a current snapshot of every page.'];
}

/** @param {Status} status */
function figures(status) {
  const { targets, backlog, sources } = status;
  const pages = pagesOf(status);
  const share = pages ? `${Math.floor((1000 * targets.current) / pages) / 10}%` : '–';
  const oldest = Math.max(backlog.trigger_oldest_seconds, backlog.render_oldest_seconds);
  /** @type {(name: string, state: string) => HTMLElement} */
  const listing = (name, state) => viewLink({ view: 'pages', state }, name);
  return [
    [listing('Current', 'current'), share, `${count(targets.current)} of ${count(pages)} pages`],
    [listing('Verified', 'unverified'), count(targets.verified), `Probes watch all that these read: ${count(sources)} sources`],
    [listing('Outdated', 'outdated'), count(targets.outdated), 'Known to have changed'],
    ['Backlog', count(backlog.trigger + backlog.render), oldest ? `The oldest has waited ${brief(oldest)}` : 'No wait'],
    [listing('Failing', 'failing'), count(targets.failing), 'At their last render'],
    [listing('Held', 'held'), count(targets.held), 'Turned worse, and not believed yet'],
  ].map(([name, value, words]) => make('div', { class: 'card' }, name, make('b', {}, value), make('small', {}, words)));
}

/** @param {Status} status */
function progress(status) {
  const { walk, pass, targets } = status;
  /** @type {(done: number, total: number, unit: string) => HTMLElement} */
  const bar = (done, total, unit) =>
    span(`${count(done)} of ${count(Math.max(done, total))} ${unit}`, make('progress', { value: done, max: total || 1 }));
  const found = `${count(walk.urls)} URLs, ${count(walk.created)} new, ${count(walk.unlisted)} unlisted, ${count(walk.skipped)} skipped`;
  const lastWalk = walk.outcome ? span(`${walk.outcome[0].toUpperCase()}${walk.outcome.slice(1)}, `, when(walk.ended_at), ', next ', when(walk.next_at)) : 'None yet';
  const lastPass = pass.ended_at ? span('Ended ', when(pass.ended_at), `, ${count(pass.probed)} probed`) : 'None yet';
  return facts({
    Rendered: bar(targets.rendered, pagesOf(status), 'pages'),
    Walk: span(walk.state === 'walking' ? bar(walk.sitemaps, walk.sitemaps + walk.sitemaps_left, 'sitemaps') : lastWalk,
      note(`A walk reads the sitemaps: ${found}.`)),
    Pass: span(pass.running ? bar(pass.probed, pass.total, 'sources') : lastPass,
      note('A pass asks the sources of all pages whether they changed.')),
  });
}

/** @param {Status['incidents'][0]} incident */
function incidentNotice({ pages, since, until, reason, examples, prefix }) {
  const prefixes = prefix ? [prefix] : [...new Set(examples.map((url) => `${new URL(url).origin}/`))];
  return make('div', { class: 'notice incident', 'data-key': since },
    make('b', {}, `Incident: ${pagesAre(pages)} held`), ', starting ', when(since), `. What happened to each: ${reason}.`,
    make('ul', {}, ...examples.map((url) => make('li', {}, targetLink(url)))),
    ...prefixes.map((under) => make('div', { class: 'actions' }, make('button', { 'data-accept': under }, 'Accept'),
      span(`If the site means it, this believes all that is held under ${under}. Otherwise that happens `, when(until), '.'))));
}

/** @param {Status} status */
function notices(status) {
  const { paused, walk, pass, invalidations, failing_sources: failing } = status;
  const texts = [
    paused && 'To render again, run `prerenderd resume`.',
    failing && `Probes are failing for ${count(failing)} of ${count(status.sources)} sources.`,
    walk.message && `The last walk: ${walk.message}`,
    walk.warning,
    ...walk.held.map(({ url, had, lost }) => `${url} lost ${count(lost)} of ${count(had)} URLs. They stay listed for now.`),
    ...pass.rules_in_doubt.map((rule) => `The canary of rule ${rule} has tripped. Its pages are probed before they are served.`),
    ...status.metered_origins.map(({ advice }) => advice),
    ...status.failing_channels.map(({ name, failure }) => `Announcements to ${name === 'webhook' ? 'the webhook' : name} fail: ${failure}.`),
    ...invalidations.slice(-5).map(({ id, prefix, withhold }) => `Invalidation ${id} ${withhold ? 'withholds' : 'outdates'} ${prefix}`),
  ];
  return [...status.incidents.map(incidentNotice), ...texts.flatMap((text) => (text ? [make('div', { class: 'notice' }, text)] : []))];
}

/** @param {Status['recent_changes'][0]} change */
function changed({ url, source, pages }) {
  if (url && pages === 1) return targetLink(url);
  const readers = `${count(pages)}${pages === 10_000 ? ' or more' : ''} pages read it`;
  return span(source, url ? note(`${readers}, such as `, targetLink(url)) : '');
}

/** @param {Status} status */
export function showVerdict(status) {
  const [colour, words] = verdict(status);
  update(byId('verdict'), make('p', { class: colour }, words));
  update(byId('notices'), ...notices(status));
}

/** @type {(status: Status, history: Census[]) => void} */
export function showOverview(status, history) {
  update(byId('figures'), ...figures(status));
  update(byId('freshness'), ...chart(byId('freshness').clientWidth, history, [
    { name: 'all', colour: 'quiet', value: pagesOf },
    { name: 'current', colour: 'good', value: ({ targets }) => targets.current },
    { name: 'outdated', colour: 'warn', value: ({ targets }) => targets.outdated },
  ]));
  update(byId('backlog'), ...chart(byId('backlog').clientWidth, history, [
    { name: 'awaiting a trigger', colour: 'warn', value: ({ backlog }) => backlog.trigger },
    { name: 'awaiting a renderer', colour: 'accent', value: ({ backlog }) => backlog.render },
    { name: 'rendering', colour: 'good', value: ({ backlog }) => backlog.rendering },
  ]));
  update(byId('progress'), progress(status));
  update(byId('nodes'), table(['Name', 'Roles', 'Leads', 'Started'], status.nodes, (node) =>
    [span(node.name, note(node.version)), node.roles.join(', '), node.leads.join(', '), when(node.started_at)], 'None'));
  update(byId('changes'), table(['When', 'What', 'Change'], status.recent_changes, (change) =>
    [when(change.at), changed(change), changes(change.fields)], 'None yet', ({ source }) => source));
  update(byId('failures'), table(['When', 'Page', 'Reason'], status.recent_failures, ({ at, url, reason }) =>
    [when(at), targetLink(url), reason], 'None', ({ url }) => url));
}
