import { follow, followGetter, followNew } from './hooks.mjs';
/** @import { pageClock } from './clock.mjs' */
/** @import { realTime } from './hooks.mjs' */

/**
 * Notes what the page waits for in real time, apart from the requests that the daemon sees for itself.
 * Work, such as a storage call, is sure to end. A channel is a worker, a socket or an event stream. It owes
 * an answer from when it is opened or written to, and may never give one.
 * @param {ReturnType<typeof realTime>} real
 * @param {ReturnType<typeof pageClock>} clock
 */
export function watchAwaited(real, clock) {
  // A handshake and a query take a few messages. After these, a channel is a ticker.
  const MESSAGES_THAT_COUNT = 8;

  /** @type {Map<object, number>} When each began. */
  const work = new Map();
  /** @type {Map<object, number>} Since when each owes an answer. */
  const owing = new Map();
  /** @type {WeakMap<object, number>} */
  const messages = new WeakMap();
  let heardAt = -Infinity;
  let begun = 0;
  let failed = false;

  function begin() {
    const token = {};
    begun++;
    work.set(token, real.now());
    return () => void work.delete(token);
  }

  /**
   * @param {any} owner
   * @param {string[]} names Methods that give a promise.
   */
  function followPromises(owner, names) {
    for (const name of names) follow(owner, name, (_, __, promise) => promise.finally(begin()));
  }

  /**
   * @param {EventTarget} target
   * @param {string[]} endings
   */
  function awaitEvent(target, endings) {
    const end = begin();
    for (const type of endings) target.addEventListener(type, end);
  }

  followPromises(Response.prototype, ['json', 'text', 'arrayBuffer', 'blob', 'bytes']);
  followPromises(Blob.prototype, ['text', 'arrayBuffer']);
  followPromises(WebAssembly, ['compile', 'compileStreaming', 'instantiate', 'instantiateStreaming']);
  followPromises(window, ['createImageBitmap']);

  /**
   * Few pages use these, and it takes time to set each one up, so that waits until the page asks for it.
   * @param {any} owner
   * @param {string} name
   * @param {() => void} setUp
   */
  function onFirstUse(owner, name, setUp) {
    let ready = false;
    followGetter(owner, name, () => {
      if (!ready) setUp();
      ready = true;
    });
  }
  onFirstUse(window, 'indexedDB', () => {
    for (const name of ['open', 'deleteDatabase']) {
      follow(IDBFactory.prototype, name, (_, __, request) => awaitEvent(request, ['success', 'error']));
    }
    follow(IDBDatabase.prototype, 'transaction', (_, __, made) => awaitEvent(made, ['complete', 'abort']));
    followPromises(IDBFactory.prototype, ['databases']);
  });
  onFirstUse(window, 'caches', () => {
    followPromises(CacheStorage.prototype, ['open', 'match', 'has', 'keys', 'delete']);
    followPromises(Cache.prototype, ['match', 'matchAll', 'put', 'add', 'addAll', 'keys', 'delete']);
  });
  onFirstUse(window, 'crypto', () => {
    const names = 'digest encrypt decrypt sign verify importKey exportKey generateKey deriveKey deriveBits';
    followPromises(window.SubtleCrypto?.prototype, names.split(' '));
  });
  onFirstUse(Navigator.prototype, 'storage', () => {
    followPromises(StorageManager.prototype, ['estimate', 'persist', 'persisted', 'getDirectory']);
    followPromises(FileSystemDirectoryHandle.prototype, ['getFileHandle', 'getDirectoryHandle']);
    followPromises(FileSystemFileHandle.prototype, ['getFile', 'createWritable']);
  });
  onFirstUse(Navigator.prototype, 'locks', () => {
    followPromises(LockManager.prototype, ['query']);
    // The wait ends when the lock is granted, since a page may hold one for good.
    LockManager.prototype.request = new Proxy(LockManager.prototype.request, {
      apply(request, self, args) {
        const end = begin();
        const holder = args.pop();
        const granted = (/** @type {Lock} */ lock) => {
          end();
          return holder(lock);
        };
        return Reflect.apply(request, self, [...args, granted]).finally(end);
      },
    });
  });
  followNew('FileReader', {
    after(reader) {
      for (const name of ['readAsText', 'readAsDataURL', 'readAsArrayBuffer']) {
        follow(reader, name, () => awaitEvent(reader, ['loadend']));
      }
    },
  });

  /**
   * @param {EventTarget} channel
   * @param {string} [writer] The method that sends.
   */
  function openChannel(channel, writer = '') {
    const counts = () => (messages.get(channel) ?? 0) < MESSAGES_THAT_COUNT;
    const ask = () => {
      if (!counts() || owing.has(channel)) return;
      begun++;
      owing.set(channel, real.now());
    };
    ask();
    follow(channel, writer, ask);
    channel.addEventListener('message', () => {
      if (counts()) heardAt = real.now();
      messages.set(channel, (messages.get(channel) ?? 0) + 1);
      owing.delete(channel);
    });
    const close = () => {
      messages.set(channel, Infinity);
      owing.delete(channel);
    };
    for (const type of ['error', 'close']) channel.addEventListener(type, close);
    for (const name of ['terminate', 'close']) follow(channel, name, close);
  }
  followNew('Worker', { after: (worker) => openChannel(worker, 'postMessage') });
  followNew('SharedWorker', { after: (worker) => openChannel(worker.port, 'postMessage') });
  followNew('WebSocket', { after: (socket) => openChannel(socket, 'send') });
  followNew('EventSource', { after: (stream) => openChannel(stream) });

  /** @type {WeakSet<Response>} Those whose stream the page holds, which a copy would take from it. */
  const streamed = new WeakSet();
  followGetter(Response.prototype, 'body', (response) => void streamed.add(response));

  /**
   * A `no-store` answer is loaded only as it is read, so one that the page ignores would never end. The
   * browser fills a copy at once.
   * @param {Response} response
   */
  function drain(response) {
    if (!response.bodyUsed && !streamed.has(response)) response.clone();
  }

  function noteRequest() {
    if (clock.noteRequest()) begun++;
  }
  follow(window, 'fetch', (_, __, /** @type {Promise<Response>} */ answer) => {
    noteRequest();
    return answer.then(
      (response) => {
        failed ||= response.status >= 400;
        real.post(() => drain(response), { priority: 'background' });
        return response;
      },
      (error) => {
        failed ||= error?.name !== 'AbortError';
        throw error;
      },
    );
  });
  follow(XMLHttpRequest.prototype, 'open', (/** @type {XMLHttpRequest} */ request) => {
    noteRequest();
    const look = () => (failed ||= request.readyState === 4 && (request.status >= 400 || !request.status));
    request.addEventListener('readystatechange', look, true);
  });

  /** @param {Iterable<number>} times */
  function sinceLatest(times) {
    const latest = Math.max(...times);
    return latest === -Infinity ? null : Math.floor(real.now() - latest);
  }

  return {
    /** Grows whenever the page begins to wait for something. */
    begun: () => begun,
    requestFailed: () => failed,
    state: () => ({
      workAge: sinceLatest(work.values()),
      questionAge: sinceLatest(owing.values()),
      answerAge: sinceLatest([heardAt]),
    }),
  };
}
