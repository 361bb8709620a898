# Sends crawlers and requests for Markdown to prerenderd. Made by `prerenderd proxy-config traefik`.
# Put it in the folder of Traefik 3's file provider. In each `fallback`, name the service that serves the site
# now, such as shop@docker. It answers while the daemon is down.

http:
  routers:
    # @EACH origin@
    prerenderd-@NUMBER@:
      # The daemon's own requests carry X-Prerender, and must reach the site.
      rule: >-
        Host(`@HOST_NAME@`) && (Method(`GET`) || Method(`HEAD`)) && !HeaderRegexp(`X-Prerender`, `.`) &&
        !PathRegexp(`(?i)@FILES@`) &&
        (HeaderRegexp(`Accept`, `(?i)text/markdown`) || QueryRegexp(`_escaped_fragment_`, `.*`) ||
        HeaderRegexp(`User-Agent`, `(?i)@ALL_CRAWLERS@`))
      priority: 10000
      middlewares: [prerenderd-@NUMBER@]
      service: prerenderd-@NUMBER@
      @TLS@
    # @END@

  middlewares:
    # @EACH origin@
    prerenderd-@NUMBER@:
      headers:
        customRequestHeaders:
          X-Prerenderd-Origin: "@ORIGIN@"
          X-Prerender-Token: "@TOKEN@"
          Cookie: ""
          Authorization: ""
          Proxy-Authorization: ""
    # @END@

  services:
    # @EACH origin@
    prerenderd-@NUMBER@:
      failover:
        service: prerenderd
        fallback: REPLACE_WITH_SITE_SERVICE # of @ORIGIN@
    # @END@
    prerenderd:
      loadBalancer:
        serversTransport: prerenderd
        servers:
          - url: "http://@DAEMON@" # one line for each serving node
        # The crawler listener has no path of its own, and answers this method without counting a refusal.
        healthCheck: { path: /, method: OPTIONS, status: 405, interval: 2s, timeout: 1s }

  serversTransports:
    prerenderd:
      forwardingTimeouts:
        dialTimeout: 1s
        responseHeaderTimeout: @READ_SECONDS@s
        idleConnTimeout: @IDLE_SECONDS@s
