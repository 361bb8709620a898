import { follow, followNew } from './hooks.mjs';
/** @import { realTime } from './hooks.mjs' */

/**
 * All that depends on layout: observers, animations and lazy content. A tab may draw no frames at all,
 * so this says when a real one is needed.
 *
 * Lazy content comes in stages. At first the page sees only what is in the viewport. Then observers are told
 * of everything near, and the page is scrolled to its end if it listens for that. Last, it is scrolled back.
 * @param {ReturnType<typeof realTime>} real
 * @param {() => number} changes How many batches of changes the DOM has had.
 * @param {Set<ShadowRoot>} roots
 */
export function watchLayout(real, changes, roots) {
  const LAZY_MARGIN = '25000px';
  const MAX_SCROLL_STEPS = 24;
  // These bound pages that answer every frame with a reason for another.
  const MAX_FRAMES = 60;
  const MAX_FRAMES_FOR_CHANGES = 8;
  const MAX_ANIMATION_ROUNDS = 8;
  const LONGEST_ANIMATION_MS = 5000;

  const requestRealFrame = requestAnimationFrame.bind(window);
  let wantsFrame = false;
  let frames = 0;
  let framesForChanges = 0;
  let changesAtFrame = 0;
  let observes = false;
  let listensToScroll = false;
  let revealed = false;
  let scrolled = false;
  let animationRounds = 0;
  /** @type {Map<IntersectionObserver, {report: Function, entries: Map<Element, IntersectionObserverEntry>}>} */
  const held = new Map();
  /** @type {WeakSet<Animation>} */
  const finished = new WeakSet();

  function needFrame() {
    if (wantsFrame || ++frames > MAX_FRAMES) return;
    wantsFrame = true;
    requestRealFrame(() => {
      wantsFrame = false;
      changesAtFrame = changes();
    });
  }

  /** @param {object} observer */
  function followObserver(observer) {
    follow(observer, 'observe', () => {
      observes = true;
      needFrame();
    });
  }

  /**
   * @param {Function} report
   * @returns {IntersectionObserverCallback}
   */
  const holdingBack = (report) => (entries, observer) => {
    const waiting = held.get(observer)?.entries ?? new Map();
    const due = entries.filter((entry) => {
      const { top, left } = entry.boundingClientRect;
      const far = !revealed && entry.isIntersecting && (top >= innerHeight || left >= innerWidth);
      if (far) waiting.set(entry.target, entry);
      else waiting.delete(entry.target);
      return !far;
    });
    if (waiting.size > 0) held.set(observer, { report, entries: waiting });
    if (due.length > 0) report.call(observer, due, observer);
  };
  followNew('IntersectionObserver', {
    before: ([report, options]) => [
      holdingBack(report),
      { ...options, rootMargin: LAZY_MARGIN, scrollMargin: LAZY_MARGIN },
    ],
    after(observer) {
      followObserver(observer);
      follow(observer, 'unobserve', (_, [target]) => void held.get(observer)?.entries.delete(target));
      follow(observer, 'disconnect', () => void held.delete(observer));
    },
  });
  followNew('ResizeObserver', { after: followObserver });
  follow(EventTarget.prototype, 'addEventListener', (target, [type]) => {
    listensToScroll ||= type === 'scroll' && (!target || target === window || target === document);
  });
  // A transition would wait for a picture of the old page before it lets the new one be made.
  follow(Document.prototype, 'startViewTransition', (_, __, transition) => {
    transition.ready.catch(() => {});
    transition.skipTransition();
  });

  const scrolls = () => Boolean(listensToScroll || window.onscroll || document.onscroll);

  /**
   * @param {number} top
   * @param {() => void} runFrame
   */
  async function scrollAndTell(top, runFrame) {
    scrollTo({ top, behavior: 'instant' });
    document.dispatchEvent(new Event('scroll', { bubbles: true }));
    runFrame();
    await real.idle(100);
  }

  function unfinishedAnimations() {
    if (animationRounds >= MAX_ANIMATION_ROUNDS) return [];
    return [document, ...roots]
      .flatMap((root) => root.getAnimations())
      .filter((one) => !finished.has(one) && one.playState !== 'paused' && one.playbackRate !== 0)
      .filter(({ effect }) => {
        const end = effect?.getComputedTiming().endTime;
        return typeof end === 'number' && end <= LONGEST_ANIMATION_MS;
      });
  }

  return {
    animates: () => unfinishedAnimations().length > 0,
    hasLazyContent: () => scrolled || (!revealed && (held.size > 0 || scrolls())),

    /** @param {boolean} still True if no timer is about to change the page again. */
    wantsFrame(still) {
      // The browser's own lazy loading is an observer too, and pages show a picture once it has loaded.
      observes ||= still && document.querySelector('img[loading=lazy i]') !== null;
      const moved = observes && still && !wantsFrame && changesAtFrame !== changes();
      if (moved && ++framesForChanges <= MAX_FRAMES_FOR_CHANGES) needFrame();
      return wantsFrame;
    },

    /** False if there was none. */
    finishAnimations() {
      const animations = unfinishedAnimations();
      for (const animation of animations) {
        finished.add(animation);
        animation.finish();
        // A style sheet's animation plays again in the snapshot. A script's would be lost.
        const scripted = !(animation instanceof CSSAnimation || animation instanceof CSSTransition);
        const { target, pseudoElement } = /** @type {KeyframeEffect} */ (animation.effect);
        const stays = /forwards|both/.test(animation.effect?.getTiming().fill ?? '');
        if (scripted && stays && !pseudoElement && target?.checkVisibility()) animation.commitStyles();
      }
      if (animations.length === 0) return false;
      animationRounds++;
      // Their events come with the next frame.
      needFrame();
      return true;
    },

    /**
     * Goes to the next stage of lazy content.
     * @param {() => void} runFrame
     */
    async reveal(runFrame) {
      if (revealed) {
        scrolled = false;
        return scrollAndTell(0, runFrame);
      }
      revealed = true;
      for (const [observer, { report, entries }] of held) {
        if (entries.size > 0) real.post(() => report.call(observer, [...entries.values()], observer));
      }
      const height = scrolls() ? document.documentElement.scrollHeight : 0;
      scrolled = height > innerHeight;
      const step = Math.max(innerHeight, height / MAX_SCROLL_STEPS);
      for (let top = step; scrolled && top < height + step; top += step) await scrollAndTell(top, runFrame);
    },
  };
}
