# The gateway and its PostgreSQL store, with Prometheus and Grafana set up to watch it. See docs/deployment.md.
# Ports are published on loopback only: the status page, Prometheus and Grafana have no sign-in.
name: trunkline

services:
  trunkline:
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
      # `stdio` adds Node and uv.
      target: gateway
    environment:
      TRUNKLINE_API_KEY: ${TRUNKLINE_API_KEY:?choose a key for callers, as with openssl rand -hex 24}
      TRUNKLINE_CLUSTER_SECRET: ${TRUNKLINE_CLUSTER_SECRET:?choose a secret that seals the store, as with openssl rand -hex 24, and keep it in deploy/compose/.env}
      POSTGRES_PASSWORD: &postgres-password ${POSTGRES_PASSWORD:?choose a password for the store, as with openssl rand -hex 24, and keep it in deploy/compose/.env}
    depends_on:
      # The gateway doesn't start without its store.
      postgres: {condition: service_healthy}
    ports:
      - 127.0.0.1:8080:8080
      - 127.0.0.1:8081:8081
    volumes:
      # The folder and not the file, so that the gateway sees a file that an editor has replaced.
      - ./config:/etc/trunkline:ro
      - state:/var/lib/trunkline
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Longer than limits.drain.
    stop_grace_period: 70s
    restart: unless-stopped

  # It publishes no port: only the services here reach it.
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: trunkline
      POSTGRES_DB: trunkline
      # Read only when the volume is new.
      POSTGRES_PASSWORD: *postgres-password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that sets up a new volume answers on its socket and then stops.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=trunkline]
      interval: 2s
      retries: 30
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/trunkline.json
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/trunkline.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/trunkline.yml:ro
      - ../monitoring/dashboard.json:/etc/grafana/dashboards/trunkline.json:ro
    restart: unless-stopped

volumes:
  state:
  postgres:
  prometheus:
