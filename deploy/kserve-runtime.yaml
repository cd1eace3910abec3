# Lets KServe serve a model with Inlay. Push the image to your registry, name it
# below, and give an InferenceService `runtime: inlay`.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: inlay
spec:
  annotations:
    prometheus.kserve.io/port: "8002"
    prometheus.kserve.io/path: /metrics
  supportedModelFormats:
    - {name: onnx, version: "1", autoSelect: false}
    - {name: mnn, autoSelect: true}
    - {name: tflite, autoSelect: true}
  protocolVersions: [v2, grpc-v2]
  containers:
    - name: kserve-container
      image: inlay:0.1.0
      args:
        - serve
        - /mnt/models
        - "--model-name={{.Name}}"
        - --http-port=8080
        - --grpc-port=9000
        - --log-format=json
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
      resources:
        requests: {cpu: "1", memory: 2Gi}
        limits: {cpu: "1", memory: 2Gi}
      securityContext:
        runAsNonRoot: true
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
