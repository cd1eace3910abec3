{{/* There is room in 63 characters for "-replicas". */}}
{{- define "inlay.name" -}}
{{- ternary .Release.Name (printf "%s-inlay" .Release.Name) (contains "inlay" .Release.Name) | trunc 54 | trimSuffix "-" -}}
{{- end -}}

{{- define "inlay.selector" -}}
app.kubernetes.io/name: inlay
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "inlay.labels" -}}
{{ include "inlay.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}
