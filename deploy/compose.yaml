# Inlay, Prometheus and Grafana, on this machine's loopback. The dashboard is at
# http://localhost:3000.
#
#   ARGS=hf://microsoft/resnet-50 docker compose -f deploy/compose.yaml up --build
#
# ARGS           What follows `inlay serve`. With no path, it serves /models.
# MODELS         The absolute path of a folder to mount there; by default, the demo's.
# HF_TOKEN_FILE  The absolute path of a file with the hub's token.
#
# User 10001 must be able to read the last two.
name: inlay
services:
  inlay:
    build: ..
    image: inlay
    command: serve ${ARGS:-}
    environment:
      HF_TOKEN_PATH: /run/secrets/hf_token
      # These are passed on if they are set.
      HF_ENDPOINT:
      HF_HUB_OFFLINE:
      HTTPS_PROXY:
      NO_PROXY:
      https_proxy:
      no_proxy:
    secrets: [hf_token]
    read_only: true
    cap_drop: [ALL]
    ports:
      - 127.0.0.1:8000:8000
      - 127.0.0.1:8001:8001
    volumes:
      - ${MODELS:-../examples/digits}:/models:ro
      - hub:/cache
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
volumes:
  hub:
secrets:
  hf_token:
    file: ${HF_TOKEN_FILE:-/dev/null}
