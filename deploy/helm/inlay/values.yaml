image:
  repository: inlay # In your registry.
  tag: "" # By default, the chart's appVersion.
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 2 # Unless autoscaling is enabled.

# A volume source with the folder of models, such as
#   persistentVolumeClaim: {claimName: models}
# Without one, the demo is served.
models: {}

# Further flags of `inlay serve`, such as --model-control-mode=poll.
args: []

# Inlay sizes its threads and its memory budget from the limits.
resources:
  requests: {cpu: 2, memory: 2Gi}
  limits: {cpu: 2, memory: 2Gi}

startupSeconds: 300 # How long the models may take to load.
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
