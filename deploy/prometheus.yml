# Scrapes an Inlay server on the same machine:
#   prometheus --config.file=deploy/prometheus.yml
scrape_configs:
  - job_name: inlay
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:8002"]
