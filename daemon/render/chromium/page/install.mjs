import { watchAwaited } from './awaited.mjs';
import { pageClock } from './clock.mjs';
import { identityOf } from './head.mjs';
import { realTime } from './hooks.mjs';
import { inspect } from './inspect.mjs';
import { watchLayout } from './layout.mjs';
import { serialize } from './serialize.mjs';
import { watchDocument } from './watch.mjs';

/**
 * @typedef {object} Order What the daemon wants done before a look: see Step in scheduler/render/readiness.h.
 * @property {string} waitFor A selector, or "".
 * @property {number} [skip] The most page time that may be skipped.
 * @property {boolean} [reveal]
 * @property {boolean} [pin]
 * @property {boolean} [away] This document is a stop on a redirect's way, and is free to leave.
 * @property {boolean} [write] The page is expected to be ready, so the look writes it too.
 */

/**
 * Runs in every frame, before any script of the page. The daemon calls what it leaves in `__prerenderd`.
 * @param {number} maxLength Of a snapshot.
 */
export function install(maxLength) {
  // The daemon sees requests that no hook here can, such as import(). So the clock skips only this far
  // before it is asked again, which is too little for a request's deadline.
  const UNCHECKED_MS = 200;
  const MAX_SKIPS = 3000;
  const BUSY_AFTER_MS = 200;
  // A visitor has seen a page that stays for longer than this.
  const GLIMPSE_MS = 500;
  const LEAST_CONTENT = 80;

  // A service worker would download the whole site, and outlive the render.
  if (window.ServiceWorkerContainer) {
    ServiceWorkerContainer.prototype.register = () =>
      Promise.reject(new DOMException('Service workers are off while prerendering', 'SecurityError'));
  }
  if (window !== top) return;

  const real = realTime();
  const watched = watchDocument(real, () => awaited.requestFailed());
  const layout = watchLayout(real, watched.changes, watched.roots);
  const clock = pageClock(real, watched.changes);
  const awaited = watchAwaited(real, clock);

  /** @type {Order} */
  let order = { waitFor: '' };
  /** @type {ReturnType<typeof identityOf> | undefined} What the page said it was before lazy content came. */
  let pinned;
  /** @type {{state: object, written: object} | undefined} The page as it was when a timer left it. */
  let left;
  let skips = 0;
  let ahead = 0;
  let atLastLook = { begun: 0, turns: 0 };
  const turns = () => clock.runs() + watched.changes();
  const saysReady = () => Reflect.get(window, 'prerenderReady') === true;
  const write = () => left?.written ?? serialize(watched, maxLength, pinned);

  /** @param {boolean} busy */
  function describe(busy) {
    const shown = inspect(watched, order.waitFor);
    const nextIn = skips < MAX_SKIPS ? clock.nextIn() : Infinity;
    return {
      ...shown,
      ...watched.state(),
      ...awaited.state(),
      busy,
      nextIn: layout.animates() ? 0 : nextIn === Infinity ? null : Math.ceil(nextIn),
      ahead: Math.ceil(ahead),
      hasTimers: clock.hasTimers(),
      wantsFrame: layout.wantsFrame(nextIn > UNCHECKED_MS || !order.skip),
      lazy: layout.hasLazyContent(),
      left: false,
    };
  }

  /** @param {number} most */
  async function skipAhead(most) {
    if (awaited.begun() !== atLastLook.begun || layout.finishAnimations()) return;
    const wasReady = saysReady();
    const began = clock.now();
    // If nothing has run since the last look, the daemon's word holds for one skip of any length.
    const checked = turns() === atLastLook.turns ? clock.nextIn() : 0;
    const stop = began + Math.min(most, checked + UNCHECKED_MS);
    while (clock.now() + clock.nextIn() <= stop && skips++ < MAX_SKIPS) {
      clock.skip();
      if (!(await real.idle(BUSY_AFTER_MS)) || left || layout.wantsFrame(false)) break;
      if (awaited.begun() !== atLastLook.begun || saysReady() !== wasReady) break;
    }
    ahead += clock.now() - began;
  }

  /** @param {Order} given */
  async function look(given) {
    order = given;
    if (order.pin) pinned ??= identityOf(watched);
    if (order.reveal) await layout.reveal(clock.runFrame);
    let idle = await real.idle(BUSY_AFTER_MS);
    if (order.skip && idle && !left) {
      await skipAhead(order.skip);
      idle = await real.idle(BUSY_AFTER_MS);
    }
    atLastLook = { begun: awaited.begun(), turns: turns() };
    const state = left?.state ?? describe(!idle);
    return order.write && document.readyState === 'complete' ? { ...state, written: write() } : state;
  }

  // A page that has shown its content and then moves on by itself is no redirect. It is kept as it was.
  Reflect.get(window, 'navigation')?.addEventListener('navigate', (/** @type {any} */ event) => {
    const { url, sameDocument } = event.destination;
    if (order.away || !url.startsWith('http')) return;
    if (sameDocument && new URL(url).pathname === location.pathname) return;
    const refresh = document.querySelector('meta[http-equiv=refresh i]')?.getAttribute('content') ?? '';
    const timed = clock.runningDelay() > GLIMPSE_MS || (!sameDocument && parseInt(refresh) > 0);
    if (!left && (timed || (pinned ? !sameDocument : clock.skipped() > GLIMPSE_MS))) {
      const state = describe(false);
      const unready = state.readyFlag === false || (order.waitFor !== '' && !state.found);
      if (!unready && !state.placeholder && state.text >= LEAST_CONTENT) {
        left = { state: { ...state, left: true }, written: serialize(watched, maxLength, pinned) };
      }
    }
    if (left && !sameDocument) event.preventDefault();
  });

  Object.defineProperty(window, '__prerenderd', { value: { look, write } });
}
