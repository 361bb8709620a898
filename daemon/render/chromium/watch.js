/**
 * Runs in the top frame before any script of the page. It notes what readiness needs to know and what
 * cannot be read from the DOM afterwards. It decides nothing.
 */
function watch() {
  // A timer this short is usually the page at work, unless it keeps setting itself again.
  const SHORT_TIMER_MS = 500;
  const MAX_TIMER_CHAIN = 3;
  const LAZY_MARGIN = '25000px';
  const MAX_SCROLL_STEPS = 24;

  const now = performance.now.bind(performance);
  const { setTimeout, requestAnimationFrame, fetch } = window;

  /** @type {WeakMap<Element, ShadowRoot>} Closed ones too. */
  const shadows = new WeakMap();
  /** @type {WeakMap<CSSStyleSheet, string[]>} Sheets that scripts edited, with the rules they added. */
  const edited = new WeakMap();
  /** @type {WeakSet<Node>} Text that came with the document. */
  const served = new WeakSet();
  /** @type {WeakMap<Node, {changes: number, longest: number, batch: MutationRecord[]}>} */
  const histories = new WeakMap();
  /** @type {Set<unknown>} */
  const shortTimers = new Set();
  /** @type {Set<unknown>} */
  const timers = new Set();
  /** @type {Set<IntersectionObserver>} Those that owe their first report. */
  const observing = new Set();

  let changedAt = now();
  let grewAt = now();
  let failed = false;
  let reacted = false;
  let exception = '';
  let chain = 0;
  let listensToScroll = false;
  let scrolling = false;
  let addressBeforeScroll = '';

  /**
   * @param {MutationRecord[]} batch
   * @param {boolean} byParser
   */
  function note(batch, byParser) {
    for (const { type, target, addedNodes } of batch) {
      if (byParser) {
        for (const node of addedNodes) if (node.nodeType === Node.TEXT_NODE) served.add(node);
        changedAt = grewAt = now();
        continue;
      }
      if (type === 'characterData') served.delete(target);
      const history = histories.get(target) ?? { changes: 0, longest: 0, batch: [] };
      if (history.batch === batch) continue;
      const length = target.textContent?.length ?? 0;
      const grew = length > history.longest;
      // A node that changes again and again without growing is a clock or a carousel.
      if (grew || history.changes < 3) changedAt = now();
      if (grew) grewAt = now();
      if (failed && type !== 'attributes') reacted = true;
      histories.set(target, { changes: history.changes + 1, longest: Math.max(length, history.longest), batch });
    }
  }
  const mutations = new MutationObserver((batch) =>
    note(batch, document.readyState === 'loading' && !document.currentScript),
  );
  const watched = { subtree: true, childList: true, characterData: true, attributeFilter: ['content', 'href'] };
  mutations.observe(document, watched);
  document.addEventListener('readystatechange', () => {
    if (document.readyState === 'interactive') note(mutations.takeRecords(), true);
  });
  // The browser runs this just before the page's first script, when some of the document is there already.
  const walker = document.createTreeWalker(document, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) served.add(walker.currentNode);

  /**
   * Calls `after` each time a method has run.
   * @param {any} owner
   * @param {string} name
   * @param {(self: any, args: any[], result: any) => unknown} after
   */
  function follow(owner, name, after) {
    owner[name] = new Proxy(owner[name], {
      apply(method, self, args) {
        const result = Reflect.apply(method, self, args);
        after(self, args, result);
        return result;
      },
    });
  }

  follow(Element.prototype, 'attachShadow', (host, _, root) => {
    shadows.set(host, root);
    mutations.observe(root, watched);
  });
  for (const name of ['insertRule', 'addRule', 'deleteRule', 'removeRule']) {
    follow(CSSStyleSheet.prototype, name, (sheet, [rule]) => {
      if (!edited.has(sheet)) edited.set(sheet, []);
      if (name === 'insertRule') edited.get(sheet)?.push(String(rule));
    });
  }

  window.setTimeout = /** @type {typeof window.setTimeout} */ (
    (/** @type {TimerHandler} */ work, delay = 0, /** @type {unknown[]} */ ...args) => {
      if (typeof work !== 'function') return setTimeout(work, delay, ...args);
      const depth = chain + 1;
      const id = setTimeout(() => {
        forget(id);
        chain = depth;
        // Restored in a later task, so that promises which the timer settles count as its work.
        setTimeout(() => (chain = 0));
        work.apply(window, args);
      }, delay);
      timers.add(id);
      if (!(delay > SHORT_TIMER_MS) && depth <= MAX_TIMER_CHAIN) shortTimers.add(id);
      return id;
    }
  );
  /** @param {unknown} id */
  function forget(id) {
    timers.delete(id);
    shortTimers.delete(id);
  }
  follow(window, 'setInterval', (_, __, id) => timers.add(id));
  follow(window, 'clearTimeout', (_, [id]) => forget(id));
  follow(window, 'clearInterval', (_, [id]) => forget(id));

  window.fetch = (...args) =>
    fetch(...args).then(
      (response) => {
        failed ||= response.status >= 400;
        return response;
      },
      (error) => {
        failed ||= error?.name !== 'AbortError';
        throw error;
      },
    );
  follow(XMLHttpRequest.prototype, 'open', (/** @type {XMLHttpRequest} */ request) => {
    const look = () => (failed ||= request.readyState === 4 && (request.status >= 400 || !request.status));
    request.addEventListener('readystatechange', look, true);
  });

  /** @param {unknown} error */
  function noteException(error) {
    const line = String(error).replace(/\p{Control}/gu, ' ');
    if (!line.includes('while prerendering')) exception ||= line.slice(0, 200);
  }
  addEventListener('error', (event) => noteException(event.message));
  addEventListener('unhandledrejection', (event) => noteException(event.reason));

  // Whatever waits to come into view is told that it has.
  window.IntersectionObserver = class extends IntersectionObserver {
    /**
     * @param {IntersectionObserverCallback} report
     * @param {IntersectionObserverInit} [options]
     */
    constructor(report, options) {
      const wide = { ...options, rootMargin: LAZY_MARGIN, scrollMargin: LAZY_MARGIN };
      super((entries, observer) => {
        if (observing.delete(observer)) changedAt = now();
        report.call(observer, entries, observer);
      }, wide);
    }
    /** @param {Element} target */
    observe(target) {
      super.observe(target);
      if (observing.has(this)) return;
      observing.add(this);
      // A target that is dropped before the next frame is never reported.
      requestAnimationFrame(() => requestAnimationFrame(() => observing.delete(this)));
    }
  };
  follow(EventTarget.prototype, 'addEventListener', (target, [type]) => {
    listensToScroll ||= type === 'scroll' && (!target || target === window || target === document);
  });

  /** Goes down the page once, for loaders that listen to scrolling, and back up. */
  async function scrollThrough() {
    const height = document.documentElement.scrollHeight;
    if (height <= innerHeight) return;
    scrolling = true;
    addressBeforeScroll = location.href;
    const step = Math.max(innerHeight, height / MAX_SCROLL_STEPS);
    for (let top = step; top < height + step; top += step) {
      scrollTo({ top, behavior: 'instant' });
      await new Promise((resolve) => requestAnimationFrame(resolve));
    }
    // Throttled listeners read the position when their timer fires.
    for (let turn = 0; turn < 10 && shortTimers.size > 0; turn++) {
      await new Promise((resolve) => setTimeout(resolve, 50));
    }
    scrollTo({ top: 0, behavior: 'instant' });
    changedAt = now();
    scrolling = false;
  }

  const childNodes = /** @type {() => NodeListOf<Node>} */ (
    Object.getOwnPropertyDescriptor(Node.prototype, 'childNodes')?.get
  );
  /** @param {Element} element */
  const shadowOf = (element) =>
    element instanceof HTMLFormElement ? null : (shadows.get(element) ?? element.shadowRoot);

  /**
   * The children as they are shown: through shadow roots and slots.
   * @param {Element} element
   * @returns {Node[]}
   */
  function childrenOf(element) {
    const assigned = element instanceof HTMLSlotElement ? element.assignedNodes() : [];
    // A form's fields hide its own properties of the same name.
    return assigned.length > 0 ? assigned : [...childNodes.call(shadowOf(element) ?? element)];
  }

  /** @param {boolean} settled True once scrolling can no longer come too early. */
  function activity(settled) {
    if (settled && !addressBeforeScroll && (listensToScroll || window.onscroll || document.onscroll)) {
      scrollThrough();
    }
    return {
      reacted,
      exception,
      sinceChange: Math.floor(now() - changedAt),
      sinceGrowth: Math.floor(now() - grewAt),
      busy: scrolling || shortTimers.size > 0 || observing.size > 0,
      hasTimers: timers.size > 0,
    };
  }

  return { activity, childrenOf, shadowOf, edited, served, address: () => addressBeforeScroll || location.href };
}

/**
 * Runs in every frame.
 * @param {(watched: ReturnType<typeof watch>, waitFor: string) => object} inspect
 * @param {(watched: ReturnType<typeof watch>, maxLength: number) => object} serialize
 */
function install(inspect, serialize) {
  // A service worker would download the whole site into a context that is about to be dropped.
  if (window.ServiceWorkerContainer) {
    ServiceWorkerContainer.prototype.register = () =>
      Promise.reject(new DOMException('Service workers are off while prerendering', 'SecurityError'));
  }
  if (window !== top) return;
  const watched = watch();
  const value = { inspect: inspect.bind(null, watched), serialize: serialize.bind(null, watched) };
  Object.defineProperty(window, '__prerenderd', { value });
}
