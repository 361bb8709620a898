// npm `prerender` with its memory cache, holding one page: node serve.js PORT URL FILE
// A hit never reaches the browser, so none is started.
const fs = require('fs');
const prerender = require('prerender');
const memoryCache = require('prerender-memory-cache');

const [port, url, file] = process.argv.slice(2);
process.env.CACHE_TTL = '3600';
const server = prerender({ port: Number(port), host: '127.0.0.1', browserTryRestartPeriod: 3_600_000 });
server.use(memoryCache);
// What a connection to its browser would set. Without it, every answer is 503.
server.browserRequestsInFlight = new Map();
memoryCache.cache.set(url, fs.readFileSync(file, 'utf8'));
