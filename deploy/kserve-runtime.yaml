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
    serving.knative.dev/progress-deadline: 30m # For a download.
  supportedModelFormats:
    # KServe's own runtimes are the default for these four.
    - {name: huggingface, version: "1", autoSelect: false}
    - {name: lightgbm, autoSelect: false}
    - {name: onnx, version: "1", autoSelect: false}
    - {name: xgboost, autoSelect: false}
    - {name: mnn, autoSelect: true}
    - {name: tflite, autoSelect: true}
  protocolVersions: [v1, v2, grpc-v2]
  containers:
    - name: kserve-container
      image: inlay:0.1.0
      args:
        - serve
        - "--model-name={{.Name}}"
        - --http-port=8080
        - --grpc-port=9000
        - --log-format=json
      env:
        # Where a storageUri goes. `args: [hf://OWNER/NAME]` takes its place.
        - {name: INLAY_PATH, value: /mnt/models}
        - name: HF_TOKEN
          valueFrom:
            secretKeyRef: {name: hf-token, key: HF_TOKEN, optional: true}
      volumeMounts:
        - {name: hub-cache, mountPath: /cache}
      livenessProbe:
        httpGet: {path: /v2/health/live, port: 8080}
        timeoutSeconds: 5
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
        timeoutSeconds: 2
      resources:
        requests: {cpu: "1", memory: 2Gi}
        limits: {cpu: "1", memory: 2Gi}
      securityContext:
        runAsNonRoot: true
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
  volumes:
    - {name: hub-cache, emptyDir: {}}
