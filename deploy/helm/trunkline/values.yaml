image:
  # Build it from deploy/Dockerfile, and push it where the cluster can pull it.
  repository: trunkline
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The gateway's config, as text: Helm would sort a map, and the order of keys matters here.
# Pass a file with `--set-file config=trunkline.yaml`. Pods pick up a change without a restart.
config: |
  auth:
    api_keys:
      - {key: "${TRUNKLINE_API_KEY}", sub: admin}
  cluster:
    secret: ${TRUNKLINE_CLUSTER_SECRET}
  # These fit resources.limits.memory. The gateway's own defaults don't.
  limits:
    max_buffered: 512MiB
    max_connections: 10000
    max_in_flight: 4000
    max_streams: 4000
  cache:
    max_size: 128MiB
  upstreams: {}

# Each of these sections is added to the end of a YAML config that lacks it. Set one to null to add nothing.
configDefaults:
  limits:
    max_buffered: 512MiB
    max_connections: 10000
    max_in_flight: 4000
    max_streams: 4000
  cache:
    max_size: 128MiB

# More files beside the config, such as OpenAPI documents: name to text.
files: {}

# Variables for the config's ${NAME}, kept in the chart's Secret. That Secret also holds
# TRUNKLINE_API_KEY and TRUNKLINE_CLUSTER_SECRET, made at install unless they are given here.
# Here and in env, quote a number that has leading zeros, a fraction or over 15 digits: Helm would change it.
secrets: {}
# Names of your own Secrets, whose keys become variables too, and win over the chart's.
existingSecrets: []
# Variables that are no secret, such as OTEL_EXPORTER_OTLP_ENDPOINT: name to value.
env: {}

# The PostgreSQL database for auth.login, auth.issued_keys and console, which several replicas need. One of:
#   store: {url: "postgres://trunkline:PASSWORD@db/trunkline"}   # or the URL alone; kept in the chart's Secret
#   store: {existingSecret: db-app, key: uri}                    # a Secret of yours; the default key is `url`
# It becomes the variable TRUNKLINE_STORE_URL, and `store: ${TRUNKLINE_STORE_URL}` is added to a config that has no `store`.
store:

# A volume for /var/lib/trunkline, where one replica with no `store` keeps its sign-ins and keys in SQLite.
persistence:
  # Default: on if the config needs SQLite. With false, sign-ins and keys are lost with the pod.
  enabled:
  size: 1Gi
  # Default: the cluster's. SQLite needs a block device, not a network file system.
  storageClass: ""
  # Or ReadWriteOncePod, if the volume's driver has it.
  accessMode: ReadWriteOnce
  # A claim of your own, in place of the chart's.
  existingClaim: ""

replicas: 2
# Threads that serve calls. Keep it near the CPU request: a pod with no CPU limit sees every core of its node.
workers: 2
resources:
  requests: {cpu: 500m, memory: 256Mi}
  # At least 64Mi + 192Mi for the catalog + 32Ki x (limits.max_connections + limits.max_in_flight)
  # + cache.max_size + 1.25 x limits.max_buffered, which is 1462Mi here. Add what stdio servers need.
  limits: {memory: 1536Mi}

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  targetCPUUtilizationPercentage: 70

disruptionBudget:
  enabled: true
  maxUnavailable: 1

shutdown:
  # How long a stopping pod still takes calls, while load balancers learn that it is going.
  delaySeconds: 5
  # How long it then has to finish them. Keep it above limits.drain, 60s by default.
  drainSeconds: 70

service:
  type: ClusterIP
  port: 8080
  annotations: {}
  # ClientIP keeps a caller on one replica, for jobs and questions without cluster.redis.
  sessionAffinity: None

ingress:
  enabled: false
  className: ""
  host: ""
  # A Secret with the host's certificate.
  tlsSecret: ""
  annotations: {}

monitoring:
  # Needs the Prometheus Operator.
  serviceMonitor: false
  interval: 15s
  # On the ServiceMonitor and the PrometheusRule, for your Prometheus to select them by.
  labels: {}
  # `--set-file monitoring.alerts=deploy/monitoring/alerts.yml` makes a PrometheusRule.
  alerts: ""
  # `--set-file monitoring.dashboard=deploy/monitoring/dashboard.json` makes a ConfigMap for Grafana's sidecar.
  dashboard: ""

rbac:
  # For `kubernetes` in the config: lets the pods get, list and watch Services, and do nothing else. The role covers
  # the config's kubernetes.namespaces, or the whole cluster if it names none.
  create: false
# A service account of your own. Default: the chart's with rbac.create, else the namespace's default one.
serviceAccountName: ""

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
# For certificates and ${file:PATH} secrets, which are read again when they change.
volumes: []
volumeMounts: []
