image:
  repository: inlay # In your registry.
  tag: "" # By default, the chart's appVersion.
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 2 # Unless autoscaling is enabled.

# A volume source with the folder of models, such as
#   persistentVolumeClaim: {claimName: models}
# With neither this nor hub.models, the demo is served.
models: {}

hub:
  # Models to download and serve, each OWNER/NAME or OWNER/NAME@REVISION.
  models: []
  # A volume source for the downloads, such as a ReadWriteMany claim:
  #   persistentVolumeClaim: {claimName: hub}
  # Without one, each pod downloads into an emptyDir.
  cache: {}
  tokenSecret: "" # A Secret with the key "HF_TOKEN".
  # A ConfigMap with the key "ca.crt": the authorities of a mirror or a proxy,
  # to trust in place of the public ones.
  caConfigMap: ""

# Further flags of `inlay serve`, such as --model-control-mode=poll.
args: []

# Further variables, which outrank the chart's own. Each is a value or a source:
#   https_proxy: http://proxy:3128
#   OTEL_EXPORTER_OTLP_HEADERS: {secretKeyRef: {name: otel, key: headers}}
env: {}
envFrom: []

# Inlay sizes its threads and its memory budget from the limits.
resources:
  requests: {cpu: 2, memory: 2Gi}
  limits: {cpu: 2, memory: 2Gi}

startupSeconds: 1800 # How long a rollout waits for a pod to download and load.
shutdown:
  delaySeconds: 5 # It serves on while the cluster stops sending it requests.
  drainSeconds: 20 # Requests in progress then have this long.

tlsSecret: "" # A Secret of type kubernetes.io/tls.
tokenSecret: "" # A Secret with the key "token".

service:
  type: ClusterIP

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  cpuPercent: 70

disruptionBudget:
  enabled: true
  maxUnavailable: 1

serviceMonitor:
  enabled: false # It needs the Prometheus Operator.
  interval: 15s
  labels: {}

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
