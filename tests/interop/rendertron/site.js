// A site behind Rendertron's own middleware.
// node site.js PORT PROXY_URL
const express = require('express');
const { makeMiddleware } = require('rendertron-middleware');

express()
  .use(makeMiddleware({ proxyUrl: process.argv[3] }))
  .get('/unrendered', (request, response) => response.redirect(302, '/new'))
  .use((request, response) => response.end('shell'))
  .listen(Number(process.argv[2]), '127.0.0.1');
