// npm `prerender` as its own server.js sets it up, but on loopback and free ports.
// Usage: node render.js BROWSER PROFILE_FOLDER PORT DEBUGGING_PORT [WAIT_MS]
const prerender = require('prerender');

const [chromeLocation, profile, port, debuggingPort, wait] = process.argv.slice(2);
const server = prerender({
  host: '127.0.0.1',
  port: Number(port),
  browserDebuggingPort: Number(debuggingPort),
  chromeLocation,
  extraChromeFlags: [
    `--user-data-dir=${profile}`,
    '--disable-background-networking',
    '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
    ...(process.getuid?.() === 0 ? ['--no-sandbox'] : []),
  ],
  ...(wait ? { waitAfterLastRequest: Number(wait), pageDoneCheckInterval: Number(wait) } : {}),
});
server.use(prerender.sendPrerenderHeader());
server.use(prerender.addMetaTags());
server.use(prerender.removeScriptTags());
server.use(prerender.httpHeaders());
server.start();
