# Scrapes the server of compose.yaml. For another, change the target.
global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files:
  - alerts.yml
scrape_configs:
  - job_name: inlay
    static_configs:
      - targets: ["inlay:8002"]
