// A site behind Prerender's own middleware, which reads PRERENDER_SERVICE_URL and PRERENDER_TOKEN.
// node site.js PORT
const http = require('http');
const prerender = require('prerender-node');

http
  .createServer((request, response) => prerender(request, response, () => response.end('shell')))
  .listen(Number(process.argv[2]), '127.0.0.1');
