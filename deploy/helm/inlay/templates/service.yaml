apiVersion: v1
kind: Service
metadata:
  name: {{ include "inlay.name" . }}
  labels: {{- include "inlay.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "inlay.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8000, targetPort: http}
    - {name: grpc, port: 8001, targetPort: grpc}
---
# A Service spreads connections, and gRPC uses just one. This name gives every
# replica's address, so that a client can spread its calls.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "inlay.name" . }}-replicas
  labels: {{- include "inlay.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "inlay.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 8001, targetPort: grpc}
    - {name: metrics, port: 8002, targetPort: metrics}
