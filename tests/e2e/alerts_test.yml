# For `promtool test rules`. Each alert's trouble begins after six minutes.
rule_files:
  - ../../deploy/alerts.yml
tests:
  - interval: 1m
    input_series:
      - series: 'up{job="inlay", instance="a"}'
        values: 1x5 0x20
    alert_rule_test:
      - {alertname: InlayDown, eval_time: 7m, exp_alerts: []}
      - alertname: InlayDown
        eval_time: 24m
        exp_alerts:
          - exp_labels: {job: inlay, instance: a, severity: critical}
            exp_annotations:
              summary: "a does not answer scrapes."
  - interval: 1m
    input_series:
      - series: 'inlay_model_problem{model="m", version="2", reason="invalid"}'
        values: 0x5 1x20
    alert_rule_test:
      - {alertname: InlayModelDoesNotLoad, eval_time: 7m, exp_alerts: []}
      - alertname: InlayModelDoesNotLoad
        eval_time: 24m
        exp_alerts:
          - exp_labels: {model: m, version: "2", reason: invalid, severity: warning}
            exp_annotations:
              summary: "Version 2 of m does not load: invalid."
  - interval: 1m
    input_series:
      - series: 'inlay_refusals_total{model="m", reason="queue_full"}'
        values: 0x5 0+10x20
      - series: 'inlay_refusals_total{model="m", reason="stopping"}'
        values: 0+10x25
      - series: 'inlay_requests_total{model="m"}'
        values: 0+100x25
    alert_rule_test:
      - {alertname: InlayRefusingRequests, eval_time: 7m, exp_alerts: []}
      - alertname: InlayRefusingRequests
        eval_time: 24m
        exp_alerts:
          - exp_labels: {model: m, severity: warning}
            exp_annotations:
              summary: "Over 1% of requests for m are refused. Add replicas or memory."
  - interval: 1m
    input_series:
      - series: 'inlay_requests_total{model="m", status="INTERNAL"}'
        values: 0x5 0+1x20
      - series: 'inlay_requests_total{model="m", status="INVALID_ARGUMENT"}'
        values: 0+10x25
    alert_rule_test:
      - {alertname: InlayFailingRequests, eval_time: 7m, exp_alerts: []}
      - alertname: InlayFailingRequests
        eval_time: 24m
        exp_alerts:
          - exp_labels: {model: m, severity: warning}
            exp_annotations:
              summary: "Valid requests for m fail. The log says why."
  - interval: 1m
    input_series:
      - series: 'inlay_queue_duration_seconds_sum{model="m"}'
        values: 0x5 0+200x20
      - series: 'inlay_queue_duration_seconds_count{model="m"}'
        values: 0+100x25
    alert_rule_test:
      - {alertname: InlayQueueIsSlow, eval_time: 7m, exp_alerts: []}
      - alertname: InlayQueueIsSlow
        eval_time: 24m
        exp_alerts:
          - exp_labels: {model: m, severity: warning}
            exp_annotations:
              summary: "Requests for m wait over half a second. Add replicas."
  - interval: 1m
    input_series:
      - series: 'inlay_memory_used_bytes{instance="a"}'
        values: 50x5 95x20
      - series: 'inlay_memory_limit_bytes{instance="a"}'
        values: 100x25
    alert_rule_test:
      - {alertname: InlayMemoryIsNearlyFull, eval_time: 7m, exp_alerts: []}
      - alertname: InlayMemoryIsNearlyFull
        eval_time: 24m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "a has no room to load a new version."
  - interval: 1m
    input_series:
      - series: 'inlay_plan_cache_evictions_total{model="m"}'
        values: 0x5 0+50x20
      - series: 'inlay_requests_total{model="m"}'
        values: 0+100x25
    alert_rule_test:
      - {alertname: InlayPlansAreEvicted, eval_time: 7m, exp_alerts: []}
      - alertname: InlayPlansAreEvicted
        eval_time: 24m
        exp_alerts:
          - exp_labels: {model: m, severity: info}
            exp_annotations:
              summary: "Plans for m do not stay cached. If shapes recur, raise --cache-size."
  - interval: 1m
    input_series:
      - series: 'inlay_tls_certificate_expiry_timestamp_seconds{instance="a"}'
        values: 605130x25
    alert_rule_test:
      - {alertname: InlayCertificateExpiresSoon, eval_time: 7m, exp_alerts: []}
      - alertname: InlayCertificateExpiresSoon
        eval_time: 24m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "The certificate of a expires within a week. Replace its files."
  - interval: 1m
    input_series:
      - series: 'inlay_refusals_total{instance="a", reason="transfers"}'
        values: 0x5 0+10x20
    alert_rule_test:
      - {alertname: InlayTransfersAreCrowded, eval_time: 7m, exp_alerts: []}
      - alertname: InlayTransfersAreCrowded
        eval_time: 24m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "a refuses requests unread. Find the client that sends too much, or raise --queue-size."
  - interval: 1m
    input_series:
      - series: 'inlay_build_info{instance="a"}'
        values: _x6 1x40
      - series: 'inlay_build_info{instance="slow to load"}'
        values: 1x45
      - series: 'inlay_model_ready{instance="slow to load", model="m"}'
        values: _x20 1x25
    alert_rule_test:
      - {alertname: InlayServesNoModel, eval_time: 35m, exp_alerts: []}
      - alertname: InlayServesNoModel
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "a is up, but serves no model. Its log says what it waits for."
  - interval: 1m
    input_series:
      - series: 'inlay_time_to_first_token_seconds_bucket{model="m", le="10"}'
        values: 0+100x5 550+50x20
      - series: 'inlay_time_to_first_token_seconds_bucket{model="m", le="30"}'
        values: 0+100x25
      - series: 'inlay_time_to_first_token_seconds_bucket{model="m", le="+Inf"}'
        values: 0+100x25
      - series: 'inlay_time_to_first_token_seconds_bucket{model="quick", le="10"}'
        values: 0+95x25
      - series: 'inlay_time_to_first_token_seconds_bucket{model="quick", le="30"}'
        values: 0+100x25
      - series: 'inlay_time_to_first_token_seconds_bucket{model="quick", le="+Inf"}'
        values: 0+100x25
    alert_rule_test:
      - {alertname: InlayFirstTokenIsSlow, eval_time: 7m, exp_alerts: []}
      - alertname: InlayFirstTokenIsSlow
        eval_time: 24m
        exp_alerts:
          - exp_labels: {model: m, severity: warning}
            exp_annotations:
              summary: "A tenth of the replies of m take over 10 s to begin. Add replicas, or memory for the KV cache."
  - interval: 1m
    input_series:
      - series: 'inlay_time_per_token_seconds_sum{model="m"}'
        values: 0+1x5 35+30x20
      - series: 'inlay_time_per_token_seconds_count{model="m"}'
        values: 0+100x25
      - series: 'inlay_time_per_token_seconds_sum{model="idle"}'
        values: 9x25
      - series: 'inlay_time_per_token_seconds_count{model="idle"}'
        values: 9x25
    alert_rule_test:
      - {alertname: InlayGenerationIsSlow, eval_time: 7m, exp_alerts: []}
      - alertname: InlayGenerationIsSlow
        eval_time: 24m
        exp_alerts:
          - exp_labels: {model: m, severity: warning}
            exp_annotations:
              summary: "Replies of m get under four tokens a second. Add replicas, or lower --precision."
  - interval: 1m
    input_series:
      - series: 'inlay_tls_certificate_expiry_timestamp_seconds{instance="a"}'
        values: 86730x25
    alert_rule_test:
      - {alertname: InlayCertificateIsExpiring, eval_time: 5m, exp_alerts: []}
      - alertname: InlayCertificateIsExpiring
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: "The certificate of a has less than a day left, or has expired. Replace its files."
  - interval: 1m
    input_series:
      - series: 'inlay_credential_reloads_total{instance="a", result="failed"}'
        values: 0x5 1x20
      - series: 'inlay_credential_reloads_total{instance="a", result="ok"}'
        values: 0x25
      - series: 'inlay_credential_reloads_total{instance="mended", result="failed"}'
        values: 0x5 1x20
      - series: 'inlay_credential_reloads_total{instance="mended", result="ok"}'
        values: 0x6 1x19
    alert_rule_test:
      - {alertname: InlayCredentialsDoNotReload, eval_time: 7m, exp_alerts: []}
      - alertname: InlayCredentialsDoNotReload
        eval_time: 24m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "a cannot use its new certificate or token, and keeps the old. The log says why."
  - interval: 1m
    input_series:
      - series: 'inlay_log_lines_dropped_total{instance="a"}'
        values: 0x5 0+10x20
      - series: 'inlay_log_lines_dropped_total{instance="one burst"}'
        values: 0x20 500x4
    alert_rule_test:
      - {alertname: InlayLogLinesAreDropped, eval_time: 7m, exp_alerts: []}
      - alertname: InlayLogLinesAreDropped
        eval_time: 24m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "a drops lines of its log. Its reader is slow, or a client causes many warnings."
  - interval: 1m
    input_series:
      - series: 'inlay_refusals_total{reason="token"}'
        values: 0x5 0+60x20
      - series: 'inlay_refusals_total{reason="message_size"}'
        values: 0+1x25
    alert_rule_test:
      - {alertname: InlayRefusingClients, eval_time: 7m, exp_alerts: []}
      - alertname: InlayRefusingClients
        eval_time: 24m
        exp_alerts:
          - exp_labels: {reason: token, severity: info}
            exp_annotations:
              summary: "Requests keep being refused for their token. Find the client that sends them."
