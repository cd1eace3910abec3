{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.tlsSecret) }}
{{- if contains "--tls-client-ca" (join " " .Values.args) }}
{{- fail "--tls-client-ca would fail every probe, since the kubelet sends no certificate" }}
{{- end }}
{{- if kindIs "float64" .Values.image.tag }}
{{- fail "image.tag is a number; put it in quotes" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "inlay.name" . }}
  labels: {{- include "inlay.labels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "inlay.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "inlay.labels" . | nindent 8 }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      # Its variables begin INLAY_, as those for a service named inlay would.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.shutdown.delaySeconds .Values.shutdown.drainSeconds 5 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      imagePullSecrets: {{- toYaml .Values.image.pullSecrets | nindent 8 }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      affinity: {{- toYaml .Values.affinity | nindent 8 }}
      containers:
        - name: inlay
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            {{- range .Values.args }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: INLAY_PATH, value: /models}
            - {name: INLAY_LOG_FORMAT, value: json}
            - {name: INLAY_GRPC_MAX_CONNECTION_AGE, value: "60000"} # So that clients find new replicas.
            - {name: INLAY_EXIT_TIMEOUT_SECS, value: {{ quote .Values.shutdown.drainSeconds }}}
            {{- if .Values.tlsSecret }}
            - {name: INLAY_TLS_CERT, value: /tls/tls.crt}
            - {name: INLAY_TLS_KEY, value: /tls/tls.key}
            {{- end }}
            {{- if .Values.tokenSecret }}
            - {name: INLAY_TOKEN_FILE, value: /token/token}
            {{- end }}
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
          startupProbe:
            httpGet: {path: /v2/health/live, port: http, scheme: {{ $scheme }}}
            periodSeconds: 1
            failureThreshold: {{ .Values.startupSeconds }}
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
          {{- if .Values.shutdown.delaySeconds }}
          lifecycle:
            preStop:
              sleep: {seconds: {{ .Values.shutdown.delaySeconds }}}
          {{- end }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- $volumes := dict }}
          {{- with .Values.models }}{{ $_ := set $volumes "models" . }}{{ end }}
          {{- with .Values.tlsSecret }}{{ $_ := set $volumes "tls" (dict "secret" (dict "secretName" .)) }}{{ end }}
          {{- with .Values.tokenSecret }}{{ $_ := set $volumes "token" (dict "secret" (dict "secretName" .)) }}{{ end }}
      {{- with $volumes }}
          volumeMounts:
            {{- range $name, $_ := . }}
            - {name: {{ $name }}, mountPath: /{{ $name }}, readOnly: true}
            {{- end }}
      volumes:
        {{- range $name, $source := . }}
        - name: {{ $name }}
          {{- toYaml $source | nindent 10 }}
        {{- end }}
      {{- end }}
