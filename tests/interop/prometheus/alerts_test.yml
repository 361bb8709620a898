# In each test the job prerenderd-bad is past the threshold, and prerenderd-good is short of it.
rule_files:
  - ../../../deploy/prometheus/alerts.yml

tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="prerenderd-bad",instance="a"}', values: 0x200 }
      - { series: 'up{job="prerenderd-good",instance="a"}', values: 1x200 }
      - { series: 'up{job="monitoring/prerenderd",instance="b"}', values: 0x200 }
      - { series: 'up{job="kubernetes-pods",instance="c"}', values: 1x10 0x190 }
      - { series: 'prerenderd_database_up{job="kubernetes-pods",instance="c"}', values: 1x10 }
      - { series: 'up{job="kubernetes-pods",instance="another-program"}', values: 0x200 }
    alert_rule_test:
      - alertname: PrerenderdDown
        eval_time: 2h
        exp_alerts:
          - exp_labels: { job: prerenderd-bad, severity: critical, instance: a }
            exp_annotations: { summary: "a does not answer. Read its log." }
          - exp_labels: { job: monitoring/prerenderd, severity: critical, instance: b }
            exp_annotations: { summary: "b does not answer. Read its log." }
          - exp_labels: { job: kubernetes-pods, severity: critical, instance: c }
            exp_annotations: { summary: "c does not answer. Read its log." }

  - interval: 1m
    input_series:
      - { series: 'prerenderd_database_up{job="prerenderd-bad",instance="a"}', values: 0x200 }
      - { series: 'prerenderd_database_up{job="prerenderd-good",instance="a"}', values: 1x200 }
    alert_rule_test:
      - alertname: PrerenderdDatabaseDown
        eval_time: 2h
        exp_alerts:
          - exp_labels: { job: prerenderd-bad, severity: critical, instance: a }
            exp_annotations: { summary: "a cannot reach PostgreSQL, or its disk is full. /readyz says which." }

  - interval: 1m
    input_series:
      - { series: 'prerenderd_store_requests_total{job="prerenderd-bad",method="PUT",outcome="failed"}', values: 0+6x200 }
      - { series: 'prerenderd_store_requests_total{job="prerenderd-good",method="PUT",outcome="failed"}', values: 0+4x200 }
      - { series: 'prerenderd_store_requests_total{job="prerenderd-bad",method="PUT",outcome="done"}', values: 0+94x200 }
      - { series: 'prerenderd_store_requests_total{job="prerenderd-good",method="PUT",outcome="done"}', values: 0+96x200 }
    alert_rule_test:
      - alertname: PrerenderdStoreFailing
        eval_time: 2h
        exp_alerts:
          - exp_labels: { job: prerenderd-bad, severity: critical, method: PUT }
            exp_annotations: { summary: "Over 5% of PUT requests to the object store fail. Run prerenderd doctor." }

  - interval: 1m
    input_series:
      - { series: 'prerenderd_serve_requests_total{job="prerenderd-bad",result="refused"}', values: 0+6x200 }
      - { series: 'prerenderd_serve_requests_total{job="prerenderd-good",result="refused"}', values: 0+4x200 }
      - { series: 'prerenderd_serve_requests_total{job="prerenderd-bad",result="hit"}', values: 0+94x200 }
      - { series: 'prerenderd_serve_requests_total{job="prerenderd-good",result="hit"}', values: 0+96x200 }
    alert_rule_test:
      - alertname: PrerenderdRefusingRequests
        eval_time: 2h
        exp_alerts:
          - exp_labels: { job: prerenderd-bad, severity: critical }
            exp_annotations: { summary: "Over 5% of page requests are refused. The log names the cause." }

  - interval: 1m
    input_series:
      - { series: 'prerenderd_serve_requests_total{job="prerenderd-bad",result="stale"}', values: 0+11x200 }
      - { series: 'prerenderd_serve_requests_total{job="prerenderd-good",result="stale"}', values: 0+9x200 }
      - { series: 'prerenderd_serve_requests_total{job="prerenderd-bad",result="hit"}', values: 0+89x200 }
      - { series: 'prerenderd_serve_requests_total{job="prerenderd-good",result="hit"}', values: 0+91x200 }
    alert_rule_test:
      - alertname: PrerenderdAnswersNotCurrent
        eval_time: 2h
        exp_alerts:
          - exp_labels: { job: prerenderd-bad, severity: warning }
            exp_annotations: { summary: "Under 90% of answers are current. Check the backlog and the failures." }

  - interval: 1m
    input_series:
      - { series: 'prerenderd_admission_shed_total{job="prerenderd-bad",traffic_class="crawler",gate="misses"}', values: 0+10x200 }
      - { series: 'prerenderd_admission_shed_total{job="prerenderd-good",traffic_class="crawler",gate="misses"}', values: 0+1x200 }
    alert_rule_test:
      - alertname: PrerenderdSheddingCrawlers
        eval_time: 2h
        exp_alerts:
          - exp_labels: { job: prerenderd-bad, severity: warning, gate: misses }
            exp_annotations: { summary: "Crawlers find no slot at the misses gate." }

  - interval: 1m
    input_series:
      - { series: 'prerenderd_backlog_oldest_seconds{job="prerenderd-bad",stage="render"}', values: 3700x200 }
      - { series: 'prerenderd_backlog_oldest_seconds{job="prerenderd-good",stage="render"}', values: 3500x200 }
    alert_rule_test:
      - alertname: PrerenderdRenderBacklogOld
        eval_time: 2h
        exp_alerts:
          - exp_labels: { job: prerenderd-bad, severity: warning }
            exp_annotations: { summary: "A due page has waited over an hour. Add renderers, or resume them." }

  - interval: 1m
    input_series:
      - { series: 'prerenderd_backlog_oldest_seconds{job="prerenderd-bad",stage="trigger"}', values: 22000x200 }
      - { series: 'prerenderd_backlog_oldest_seconds{job="prerenderd-good",stage="trigger"}', values: 21000x200 }
    alert_rule_test:
      - alertname: PrerenderdTriggerBacklogOld
        eval_time: 2h
        exp_alerts:
          - exp_labels: { job: prerenderd-bad, severity: warning }
            exp_annotations: { summary: "A change has waited over six hours. Raise probe.trigger.rate_per_second." }

  - interval: 1m
    input_series:
      - { series: 'prerenderd_renders_total{job="prerenderd-bad",outcome="rejected"}', values: 0+30x200 }
      - { series: 'prerenderd_renders_total{job="prerenderd-good",outcome="rejected"}', values: 0+20x200 }
      - { series: 'prerenderd_renders_total{job="prerenderd-bad",outcome="stored"}', values: 0+70x200 }
      - { series: 'prerenderd_renders_total{job="prerenderd-good",outcome="stored"}', values: 0+80x200 }
    alert_rule_test:
      - alertname: PrerenderdRendersFailing
        eval_time: 2h
        exp_alerts:
          - exp_labels: { job: prerenderd-bad, severity: warning }
            exp_annotations: { summary: "Over a quarter of renders fail. The status page gives the reasons." }

  - interval: 1m
    input_series:
      - { series: 'prerenderd_probes_total{job="prerenderd-bad",outcome="failed"}', values: 0+30x200 }
      - { series: 'prerenderd_probes_total{job="prerenderd-good",outcome="failed"}', values: 0+20x200 }
      - { series: 'prerenderd_probes_total{job="prerenderd-bad",outcome="unchanged"}', values: 0+70x200 }
      - { series: 'prerenderd_probes_total{job="prerenderd-good",outcome="unchanged"}', values: 0+80x200 }
    alert_rule_test:
      - alertname: PrerenderdProbesFailing
        eval_time: 2h
        exp_alerts:
          - exp_labels: { job: prerenderd-bad, severity: warning }
            exp_annotations: { summary: "Over a quarter of probes fail, so changes go unseen." }

  - interval: 1m
    input_series:
      - { series: 'prerenderd_sitemap_walks_total{job="prerenderd-bad",outcome="incomplete"}', values: 0+1x200 }
      - { series: 'prerenderd_sitemap_walks_total{job="prerenderd-good",outcome="incomplete"}', values: 0+1x200 }
      - { series: 'prerenderd_sitemap_walks_total{job="prerenderd-bad",outcome="complete"}', values: 0x200 }
      - { series: 'prerenderd_sitemap_walks_total{job="prerenderd-good",outcome="complete"}', values: 0x30 1x170 }
    alert_rule_test:
      - alertname: PrerenderdWalksNotComplete
        eval_time: 2h
        exp_alerts:
          - exp_labels: { job: prerenderd-bad, severity: warning }
            exp_annotations: { summary: "Walks keep ending early. `prerenderd status` names the sitemap." }

  - interval: 1m
    input_series:
      - { series: 'prerenderd_sitemap_held{job="prerenderd-bad"}', values: 1x200 }
      - { series: 'prerenderd_sitemap_held{job="prerenderd-good"}', values: 0x200 }
    alert_rule_test:
      - alertname: PrerenderdSitemapHeld
        eval_time: 2h
        exp_alerts:
          - exp_labels: { job: prerenderd-bad, severity: warning }
            exp_annotations: { summary: "A sitemap lost over half its URLs. They are unlisted after sitemap.hold." }

  - interval: 1m
    input_series:
      - { series: 'prerenderd_leader{job="prerenderd-bad",role="probe",instance="a"}', values: 0x200 }
      - { series: 'prerenderd_leader{job="prerenderd-good",role="probe",instance="a"}', values: 0x200 }
      - { series: 'prerenderd_leader{job="prerenderd-bad",role="probe",instance="b"}', values: 0x200 }
      - { series: 'prerenderd_leader{job="prerenderd-good",role="probe",instance="b"}', values: 1x200 }
    alert_rule_test:
      - alertname: PrerenderdRoleMissing
        eval_time: 2h
        exp_alerts:
          - exp_labels: { job: prerenderd-bad, severity: warning, role: probe }
            exp_annotations: { summary: "No node holds the probe role." }

  - interval: 1m
    input_series:
      - { series: 'prerenderd_event_loop_lag_seconds_bucket{job="prerenderd-bad",instance="a",le="0.1"}', values: 0+30x200 }
      - { series: 'prerenderd_event_loop_lag_seconds_bucket{job="prerenderd-good",instance="a",le="0.1"}', values: 0+59x200 }
      - { series: 'prerenderd_event_loop_lag_seconds_bucket{job="prerenderd-bad",instance="a",le="0.5"}', values: 0+60x200 }
      - { series: 'prerenderd_event_loop_lag_seconds_bucket{job="prerenderd-good",instance="a",le="0.5"}', values: 0+60x200 }
      - { series: 'prerenderd_event_loop_lag_seconds_bucket{job="prerenderd-bad",instance="a",le="+Inf"}', values: 0+60x200 }
      - { series: 'prerenderd_event_loop_lag_seconds_bucket{job="prerenderd-good",instance="a",le="+Inf"}', values: 0+60x200 }
    alert_rule_test:
      - alertname: PrerenderdEventLoopLagging
        eval_time: 2h
        exp_alerts:
          - exp_labels: { job: prerenderd-bad, severity: warning, instance: a }
            exp_annotations: { summary: "a is short of CPU." }

  - interval: 1m
    input_series:
      - { series: 'prerenderd_database_pool_in_use{job="prerenderd-bad",instance="a",pool="serving"}', values: 9x200 }
      - { series: 'prerenderd_database_pool_in_use{job="prerenderd-good",instance="a",pool="serving"}', values: 4x200 }
      - { series: 'prerenderd_database_pool_size{job="prerenderd-bad",instance="a",pool="serving"}', values: 4x200 }
      - { series: 'prerenderd_database_pool_size{job="prerenderd-good",instance="a",pool="serving"}', values: 4x200 }
    alert_rule_test:
      - alertname: PrerenderdDatabasePoolFull
        eval_time: 2h
        exp_alerts:
          - exp_labels: { job: prerenderd-bad, severity: warning, instance: a, pool: serving }
            exp_annotations: { summary: "Calls queue for the serving connections of a." }

  - interval: 1m
    input_series:
      - { series: 'prerenderd_incidents{job="prerenderd-bad",instance="a"}', values: 1x200 }
      - { series: 'prerenderd_incidents{job="prerenderd-good",instance="a"}', values: 0x200 }
    alert_rule_test:
      - alertname: PrerenderdIncident
        eval_time: 2h
        exp_alerts:
          - exp_labels: { job: prerenderd-bad, severity: warning }
            exp_annotations: { summary: "Many pages turned worse, and are held. Mend the site, or run `prerenderd accept`." }
