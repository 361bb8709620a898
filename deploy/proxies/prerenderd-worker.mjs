// Sends crawlers and requests for Markdown to prerenderd. Made by `prerenderd proxy-config worker`.
// Deploy it on the site's routes, with the variable PRERENDERD_URL, where Cloudflare can reach the daemon,
// and the secret PRERENDERD_TOKEN.

const ORIGINS = new Map([
  // @EACH origin@
  ['@HOST@', '@ORIGIN@'],
  // @END@
]);
const CRAWLERS = [
  // @EACH crawlers@
  '@CRAWLERS@',
  // @END@
];
const CRAWLER = new RegExp(CRAWLERS.join('|'), 'i');
const FILE = /@FILES@/i;
// No cookie or credential of the caller's leaves the Worker.
const FORWARDED = ['user-agent', 'accept', 'accept-encoding', 'if-none-match', 'if-modified-since'];
const READ_SECONDS = Number('@READ_SECONDS@');

/** @typedef {{PRERENDERD_URL?: string, PRERENDERD_TOKEN?: string}} Environment */

/**
 * The daemon's own requests carry X-Prerender, and must reach the site.
 * @param {Request} request
 * @param {URL} url
 */
function isForDaemon({ method, headers }, url) {
  if ((method !== 'GET' && method !== 'HEAD') || headers.has('x-prerender') || FILE.test(url.pathname)) {
    return false;
  }
  return (
    CRAWLER.test(headers.get('user-agent') ?? '') ||
    /text\/markdown/i.test(headers.get('accept') ?? '') ||
    url.searchParams.has('_escaped_fragment_')
  );
}

/**
 * Null while the daemon is down.
 * @param {Request} request
 * @param {string} origin
 * @param {Environment} env
 */
async function askDaemon(request, origin, env) {
  const headers = new Headers([...request.headers].filter(([name]) => FORWARDED.includes(name)));
  headers.set('x-prerenderd-origin', origin);
  headers.set('x-prerender-token', env.PRERENDERD_TOKEN ?? '@TOKEN@');
  const daemon = (env.PRERENDERD_URL ?? 'http://@DAEMON@').replace(/\/$/, '');
  const target = request.url.slice(request.url.indexOf('/', 'https://'.length));
  const answer = await fetch(daemon + target, {
    method: request.method,
    headers,
    redirect: 'manual',
    // All sites share the daemon's URLs, so Cloudflare's cache must stay out of it.
    cache: 'no-store',
    signal: AbortSignal.timeout(READ_SECONDS * 1000),
  }).catch(() => null);
  // An answer with no id is an error page of Cloudflare's, or of a proxy on the way.
  return answer?.headers.has('x-prerender-requestid') ? answer : null;
}

export default {
  /**
   * @param {Request} request
   * @param {Environment} env
   */
  async fetch(request, env) {
    const url = new URL(request.url);
    const origin = ORIGINS.get(url.host);
    const answer = origin && isForDaemon(request, url) ? await askDaemon(request, origin, env) : null;
    return answer ?? fetch(request);
  },
};
