# Turns on every part of the chart, but for the volume that SQLite needs.
image: {repository: example/trunkline, tag: 0.1.0-stdio, pullSecrets: [pull]}
config: |
  public_url: https://mcp.example.com
  auth:
    jwt:
      - {issuer: "https://login.example.com", audience: "https://mcp.example.com/mcp"}
    login: {issuer: "https://login.example.com", client_id: gateway}
    issued_keys:
  cluster:
    secret: ${TRUNKLINE_CLUSTER_SECRET}
    redis: redis://:${REDIS_PASSWORD}@valkey:6379
  upstreams:
    graph:
      url: http://graph:3000/mcp
      headers: {Authorization: "Bearer ${GRAPH_TOKEN}"}
      tools:
        whoami: {inject: {user: "{{ caller.sub }}"}}
    api: {type: rest, url: "http://api:8000", openapi: api.yaml}
files:
  api.yaml: |
    openapi: 3.1.0
    info: {title: API, version: "1"}
    paths:
      /things: {get: {operationId: listThings}}
secrets: {GRAPH_TOKEN: token-for-the-graph, REDIS_PASSWORD: password-for-redis}
store: {url: "postgres://trunkline:password-for-postgres@db/trunkline"}
existingSecrets: [more]
env: {TRUNKLINE_LOG: debug, OTEL_TRACES_SAMPLER_ARG: 0.1}
autoscaling: {enabled: true}
service: {type: LoadBalancer, sessionAffinity: ClientIP, annotations: {example.com/internal: "true"}}
ingress: {enabled: true, className: edge, host: mcp.example.com, tlsSecret: mcp-tls, annotations: {example.com/a: b}}
monitoring: {serviceMonitor: true, labels: {release: prometheus}}
serviceAccountName: gateway
podAnnotations: {example.com/a: b}
podLabels: {team: platform}
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: edge, operator: Exists}]
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 1, preference: {matchExpressions: [{key: edge, operator: Exists}]}}
volumes: [{name: ca, configMap: {name: ca}}]
volumeMounts: [{name: ca, mountPath: /etc/ca}]
