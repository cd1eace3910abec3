# Inlay, Prometheus and Grafana, on this machine's loopback. The dashboard is at
# http://localhost:3000. MODELS is an absolute path; without it, the demo is served.
#
#   MODELS=$PWD/models docker compose -f deploy/compose.yaml up --build
name: inlay
services:
  inlay:
    build: ..
    image: inlay
    read_only: true
    cap_drop: [ALL]
    ports:
      - 127.0.0.1:8000:8000
      - 127.0.0.1:8001:8001
    volumes:
      - ${MODELS:-../examples/digits}:/models:ro
  prometheus:
    image: prom/prometheus:v2.53.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro
  grafana:
    image: grafana/grafana:11.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/inlay.json
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/inlay.yml:ro
      - ./grafana/dashboard.json:/dashboards/inlay.json:ro
