{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.tlsSecret) }}
{{- if or (contains "--tls-client-ca" (join " " .Values.args)) (hasKey .Values.env "INLAY_TLS_CLIENT_CA") }}
{{- fail "--tls-client-ca would fail every probe, since the kubelet sends no certificate" }}
{{- end }}
{{- if kindIs "float64" .Values.image.tag }}
{{- fail "image.tag is a number; put it in quotes" }}
{{- end }}
{{- $paths := list }}
{{- if or .Values.models (not .Values.hub.models) }}{{ $paths = list "/models" }}{{ end }}
{{- range .Values.hub.models }}{{ $paths = append $paths (print "hf://" (trimPrefix "hf://" .)) }}{{ end }}

{{- /* Connections end after a minute, so that clients find new replicas. */}}
{{- $env := dict "INLAY_PATH" (first $paths) "INLAY_LOG_FORMAT" "json" "INLAY_GRPC_MAX_CONNECTION_AGE" 60000 }}
{{- $_ := set $env "INLAY_EXIT_TIMEOUT_SECS" .Values.shutdown.drainSeconds }}
{{- $volumes := dict "cache" (.Values.hub.cache | default (dict "emptyDir" dict)) }}
{{- with deepCopy .Values.models }}
  {{- /* Or fsGroup would change the group of its files. */}}
  {{- with .persistentVolumeClaim }}{{ $_ := set . "readOnly" true }}{{ end }}
  {{- $_ := set $volumes "models" . }}
{{- end }}
{{- with .Values.tlsSecret }}
  {{- $_ := set $volumes "tls" (dict "secret" (dict "secretName" .)) }}
  {{- $_ := set $env "INLAY_TLS_CERT" "/tls/tls.crt" }}
  {{- $_ := set $env "INLAY_TLS_KEY" "/tls/tls.key" }}
{{- end }}
{{- with .Values.tokenSecret }}
  {{- $_ := set $volumes "token" (dict "secret" (dict "secretName" .)) }}
  {{- $_ := set $env "INLAY_TOKEN_FILE" "/token/token" }}
{{- end }}
{{- with .Values.hub.tokenSecret }}
  {{- $_ := set $env "HF_TOKEN" (dict "secretKeyRef" (dict "name" . "key" "HF_TOKEN")) }}
{{- end }}
{{- with .Values.hub.caConfigMap }}
  {{- $_ := set $volumes "authorities" (dict "configMap" (dict "name" .)) }}
  {{- $_ := set $env "SSL_CERT_FILE" "/authorities/ca.crt" }}
{{- end }}
{{- range $name, $value := .Values.env }}{{ $_ := set $env $name $value }}{{ end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "inlay.name" . }}
  labels: {{- include "inlay.labels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  progressDeadlineSeconds: {{ int .Values.startupSeconds }}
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
        {{- if .Values.hub.cache }}
        fsGroup: 10001 # A new volume is otherwise root's.
        fsGroupChangePolicy: OnRootMismatch
        {{- end }}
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
            {{- range rest $paths }}
            - {{ print "--model-repository=" . | quote }}
            {{- end }}
            {{- range .Values.args }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- range $name, $value := $env }}
            - name: {{ quote $name }}
              {{- if kindIs "map" $value }}
              valueFrom: {{ toJson $value }}
              {{- else }}
              value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}
              {{- end }}
            {{- end }}
          envFrom: {{- toYaml .Values.envFrom | nindent 12 }}
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
          # It is live, but not ready, while its models download and load.
          startupProbe:
            httpGet: {path: /v2/health/live, port: http, scheme: {{ $scheme }}}
            periodSeconds: 1
            failureThreshold: 60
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
          volumeMounts:
            {{- range $name, $_ := $volumes }}
            - {name: {{ $name }}, mountPath: /{{ $name }}, readOnly: {{ ne $name "cache" }}}
            {{- end }}
      volumes:
        {{- range $name, $source := $volumes }}
        - name: {{ $name }}
          {{- toYaml $source | nindent 10 }}
        {{- end }}
