groups:
  - name: prerenderd-records
    rules:
      - record: job:prerenderd_current_answers:ratio_rate30m
        expr: >
          sum by (job) (rate(prerenderd_serve_requests_total{result=~"hit|rendered"}[30m]))
          / sum by (job) (rate(prerenderd_serve_requests_total{result!="refused"}[30m]))
      - record: job:prerenderd_render_backlog:max
        expr: max by (job) (prerenderd_backlog{stage="render"})

  - name: prerenderd-alerts
    rules:
      - alert: PrerenderdDown
        # A job may be named otherwise, as kubernetes-pods is. Then it is known by what it reported before.
        expr: up{job=~".*prerenderd.*"} == 0 or (up == 0 and on (job, instance) max_over_time(prerenderd_database_up[1d]))
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} does not answer. Read its log." }

      - alert: PrerenderdDatabaseDown
        expr: prerenderd_database_up == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} cannot reach PostgreSQL, or its disk is full. /readyz says which." }

      - alert: PrerenderdStoreFailing
        expr: >
          sum by (job, method) (rate(prerenderd_store_requests_total{outcome!="done"}[5m]))
          / sum by (job, method) (rate(prerenderd_store_requests_total[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "Over 5% of {{ $labels.method }} requests to the object store fail. Run prerenderd doctor." }

      - alert: PrerenderdRefusingRequests
        expr: >
          sum by (job) (rate(prerenderd_serve_requests_total{result="refused"}[10m]))
          / sum by (job) (rate(prerenderd_serve_requests_total[10m])) > 0.05
        for: 10m
        labels: { severity: critical }
        annotations: { summary: "Over 5% of page requests are refused. The log names the cause." }

      - alert: PrerenderdAnswersNotCurrent
        expr: >
          job:prerenderd_current_answers:ratio_rate30m < 0.9
          and sum by (job) (increase(prerenderd_serve_requests_total[30m])) > 100
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "Under 90% of answers are current. Check the backlog and the failures." }

      - alert: PrerenderdSheddingCrawlers
        expr: sum by (job, gate) (rate(prerenderd_admission_shed_total{traffic_class="crawler"}[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Crawlers find no slot at the {{ $labels.gate }} gate." }

      - alert: PrerenderdRenderBacklogOld
        expr: max by (job) (prerenderd_backlog_oldest_seconds{stage="render"}) > 3600
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "A due page has waited over an hour. Add renderers, or resume them." }

      - alert: PrerenderdTriggerBacklogOld
        expr: max by (job) (prerenderd_backlog_oldest_seconds{stage="trigger"}) > 6 * 3600
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "A change has waited over six hours. Raise probe.trigger.rate_per_second." }

      - alert: PrerenderdRendersFailing
        expr: >
          sum by (job) (increase(prerenderd_renders_total{outcome=~"failed|rejected"}[30m]))
          > sum by (job) (increase(prerenderd_renders_total[30m])) / 4 + 10
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Over a quarter of renders fail. The status page gives the reasons." }

      - alert: PrerenderdIncident
        expr: max by (job) (prerenderd_incidents) > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Many pages turned worse, and are held. Mend the site, or run `prerenderd accept`." }

      - alert: PrerenderdProbesFailing
        expr: >
          sum by (job) (increase(prerenderd_probes_total{outcome="failed"}[30m]))
          > sum by (job) (increase(prerenderd_probes_total[30m])) / 4 + 10
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "Over a quarter of probes fail, so changes go unseen." }

      # Walks of large sitemaps with no validators may be a day apart.
      - alert: PrerenderdWalksNotComplete
        expr: >
          sum by (job) (increase(prerenderd_sitemap_walks_total{outcome!="complete"}[6h])) > 0
          and sum by (job) (increase(prerenderd_sitemap_walks_total{outcome="complete"}[6h])) == 0
        for: 1h
        labels: { severity: warning }
        annotations: { summary: "Walks keep ending early. `prerenderd status` names the sitemap." }

      - alert: PrerenderdSitemapHeld
        expr: max by (job) (prerenderd_sitemap_held) > 0
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "A sitemap lost over half its URLs. They are unlisted after sitemap.hold." }

      - alert: PrerenderdRoleMissing
        expr: max by (job, role) (prerenderd_leader) == 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "No node holds the {{ $labels.role }} role." }

      - alert: PrerenderdEventLoopLagging
        expr: histogram_quantile(0.9, rate(prerenderd_event_loop_lag_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} is short of CPU." }

      - alert: PrerenderdDatabasePoolFull
        expr: avg_over_time(prerenderd_database_pool_in_use[5m]) > 2 * prerenderd_database_pool_size
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Calls queue for the {{ $labels.pool }} connections of {{ $labels.instance }}." }
