global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

# The alerts and the dashboard take one job for one cluster, and expect its name to start with "prerenderd".
scrape_configs:
  - job_name: prerenderd
    static_configs:
      - targets: ["prerenderd:3001"]
