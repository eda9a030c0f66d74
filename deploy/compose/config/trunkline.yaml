# Changes to this file, but for `store`, take effect without a restart.
auth:
  api_keys:
    - {key: "${TRUNKLINE_API_KEY}", sub: me}
  # More keys, made with `trunkline key new` and kept in the store.
  issued_keys: {}

store: postgres://trunkline:${POSTGRES_PASSWORD}@${POSTGRES_ADDRESS:-postgres:5432}/trunkline?sslmode=disable
cluster:
  secret: ${TRUNKLINE_CLUSTER_SECRET}

upstreams:
  # Something to call at once: the Prometheus beside the gateway, as a tool. Add your own servers below it.
  metrics:
    type: rest
    url: ${PROMETHEUS_URL:-http://prometheus:9090}
    health: {path: /-/ready}
    tools:
      query:
        description: Evaluate a PromQL expression now.
        params:
          expression: {type: string, required: true}
        request:
          method: GET
          path: /api/v1/query
          query: {query: "{{ args.expression }}"}
        response:
          result: "{{ response.data }}"
