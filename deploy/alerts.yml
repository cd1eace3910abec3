groups:
  - name: inlay
    rules:
      - alert: InlayDown
        expr: up{job=~".*inlay.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
      - alert: InlayServesNoModel
        expr: >-
          sum by (instance) (inlay_build_info)
          unless sum by (instance) (inlay_model_ready) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is up, but serves no model. Its log says what it waits for."
      - alert: InlayModelDoesNotLoad
        expr: inlay_model_problem == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Version {{ $labels.version }} of {{ $labels.model }} does not load: {{ $labels.reason }}."
      - alert: InlayRefusingRequests
        expr: >-
          sum by (model) (rate(inlay_refusals_total{reason=~"queue_full|deadline|memory"}[5m]))
          / sum by (model) (rate(inlay_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of requests for {{ $labels.model }} are refused. Add replicas or memory."
      - alert: InlayFailingRequests
        expr: >-
          sum by (model) (rate(inlay_requests_total{status=~"INTERNAL|UNIMPLEMENTED"}[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Valid requests for {{ $labels.model }} fail. The log says why."
      - alert: InlayQueueIsSlow
        expr: >-
          sum by (model) (rate(inlay_queue_duration_seconds_sum[5m]))
          / sum by (model) (rate(inlay_queue_duration_seconds_count[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Requests for {{ $labels.model }} wait over half a second. Add replicas."
      - alert: InlayFirstTokenIsSlow
        expr: >-
          histogram_quantile(0.9,
          sum by (model, le) (rate(inlay_time_to_first_token_seconds_bucket[5m]))) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A tenth of the replies of {{ $labels.model }} take over 10 s to begin. Add replicas, or memory for the KV cache."
      - alert: InlayGenerationIsSlow
        expr: >-
          sum by (model) (rate(inlay_time_per_token_seconds_sum[5m]))
          / sum by (model) (rate(inlay_time_per_token_seconds_count[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Replies of {{ $labels.model }} get under four tokens a second. Add replicas, or lower --precision."
      - alert: InlayMemoryIsNearlyFull
        expr: inlay_memory_used_bytes / inlay_memory_limit_bytes > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no room to load a new version."
      - alert: InlayPlansAreEvicted
        expr: >-
          sum by (model) (rate(inlay_plan_cache_evictions_total[5m]))
          / sum by (model) (rate(inlay_requests_total[5m])) > 0.1
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "Plans for {{ $labels.model }} do not stay cached. If shapes recur, raise --cache-size."
      - alert: InlayCertificateExpiresSoon
        expr: inlay_tls_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} expires within a week. Replace its files."
      - alert: InlayCertificateIsExpiring
        expr: inlay_tls_certificate_expiry_timestamp_seconds - time() < 86400
        labels: {severity: critical}
        annotations:
          summary: "The certificate of {{ $labels.instance }} has less than a day left, or has expired. Replace its files."
      - alert: InlayCredentialsDoNotReload
        expr: >-
          sum by (instance) (increase(inlay_credential_reloads_total{result="failed"}[1h])) > 0
          unless sum by (instance) (increase(inlay_credential_reloads_total{result="ok"}[1h])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use its new certificate or token, and keeps the old. The log says why."
      - alert: InlayLogLinesAreDropped
        expr: sum by (instance) (rate(inlay_log_lines_dropped_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops lines of its log. Its reader is slow, or a client causes many warnings."
      - alert: InlayRefusingClients
        expr: >-
          sum by (reason) (rate(inlay_refusals_total{reason=~"token|message_size"}[5m])) > 0.1
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "Requests keep being refused for their {{ $labels.reason }}. Find the client that sends them."
      - alert: InlayTransfersAreCrowded
        expr: >-
          sum by (instance) (rate(inlay_refusals_total{reason=~"transfers|calls"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses requests unread. Find the client that sends too much, or raise --queue-size."
