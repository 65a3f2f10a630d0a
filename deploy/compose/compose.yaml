# settlewatch with PostgreSQL, Prometheus and Grafana. docs/deploy.md has the steps before the first start.
name: settlewatch

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

services:
  settlewatch:
    <<: *confined
    build: ../..
    command: [run, --config, /etc/settlewatch/config.toml]
    environment:
      # Here and not in the config file, so that commands such as `keys` need no flag.
      SETTLEWATCH__DATABASE__URL_FILE: /run/secrets/database-url
      SETTLEWATCH__CHAIN__RPC_URLS_FILE: /run/secrets/rpc-urls
    secrets: [database-url, rpc-urls]
    volumes:
      - ./config.toml:/etc/settlewatch/config.toml:ro
    tmpfs: [/tmp]
    ports: ["127.0.0.1:8402:8402"]
    networks: [default, database]
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    <<: *confined
    image: postgres:17-bookworm
    user: postgres
    environment:
      POSTGRES_USER: settlewatch
      POSTGRES_PASSWORD_FILE: /run/secrets/postgres-password
    secrets: [postgres-password]
    volumes:
      - postgres:/var/lib/postgresql/data
    tmpfs: [/tmp, "/var/run/postgresql:mode=1777"]
    shm_size: 256m
    networks: [database]
    healthcheck:
      # Over TCP, since the server that sets up a new volume answers on its socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=settlewatch]
      interval: 5s
      start_period: 1m

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    secrets: [prometheus-token]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus-rules.yml:/etc/prometheus/prometheus-rules.yml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana-password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/settlewatch.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    secrets: [grafana-password]
    volumes:
      - ./grafana-datasources.yml:/etc/grafana/provisioning/datasources/settlewatch.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/settlewatch.yml:ro
      - ../grafana-dashboard.json:/etc/grafana/dashboards/settlewatch.json:ro
      - grafana:/var/lib/grafana
    tmpfs: [/tmp]
    ports: ["127.0.0.1:3000:3000"]

networks:
  database: {internal: true}

volumes:
  postgres:
  prometheus:
  grafana:

secrets:
  database-url: {file: secrets/database-url}
  grafana-password: {file: secrets/grafana-password}
  postgres-password: {file: secrets/postgres-password}
  prometheus-token: {file: secrets/prometheus-token}
  rpc-urls: {file: secrets/rpc-urls}
