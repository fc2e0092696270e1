# The whole system on one machine, on your databases. docs/deploying.md describes the *.env files.
name: consdb-pipelines

x-service: &service
  image: consdb-pipelines
  pull_policy: never
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  labels: {app: consdb-pipelines}
  logging: {driver: local}
  environment:
    DAGSTER_POSTGRES_URL: postgresql+psycopg2://dagster:${DAGSTER_DB_PASSWORD:?set it in deploy/.env}@storage:5432/dagster
    CELERY_BROKER_URL: redis://broker:6379/0
    CELERY_RESULT_BACKEND: redis://broker:6379/1
    CODE_LOCATION_HOST: code
  depends_on:
    migrate: {condition: service_completed_successfully}
    broker: {condition: service_healthy}

x-writer: &writer
  <<: *service
  env_file: [settings.env, writer.env]
  volumes:
    - ./config:/etc/consdb-pipelines:ro
    - ${DATA_DIR:-./data}:/data

x-probe: &probe
  interval: 30s
  timeout: 20s
  start_period: 60s
  start_interval: 5s

services:
  storage:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: dagster
      POSTGRES_PASSWORD: ${DAGSTER_DB_PASSWORD:?set it in deploy/.env}
    volumes: ["storage:/var/lib/postgresql/data"]
    healthcheck:
      <<: *probe
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, dagster]

  # It keeps nothing: Dagster starts again any run whose task is lost.
  broker:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --bind, 0.0.0.0, --port, "6379", --protected-mode, "no", --save, ""]
    healthcheck:
      <<: *probe
      test: [CMD, redis-cli, -p, "6379", ping]

  migrate:
    <<: *service
    build: {context: .., dockerfile: deploy/Dockerfile}
    pull_policy: build
    restart: "no"
    command: [sh, -c, dagster instance migrate && dagster instance concurrency set kpf_reprocessing 1]
    depends_on:
      storage: {condition: service_healthy}

  code:
    <<: *writer
    command: [dagster, api, grpc, --host, 0.0.0.0, --port, "4000", --module-name, consdb_pipelines.definitions]
    healthcheck:
      <<: *probe
      test: [CMD, dagster, api, grpc-health-check, --port, "4000"]

  # It has no login, so it has no published port. compose.ui.yaml adds one on loopback.
  webserver:
    <<: *service
    command: [dagster-webserver, --host, 0.0.0.0, --port, "3000", --workspace, workspace.yaml]
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:3000/server_info')"]

  daemon:
    <<: *service
    command: [dagster-daemon, run, --workspace, workspace.yaml, --log-level, warning]
    healthcheck:
      <<: *probe
      test: [CMD, dagster-daemon, liveness-check]

  # Either can take all of max_concurrent_runs, so that no run waits in the broker when one is lost.
  worker:
    <<: *writer
    command: [celery, --app, consdb_pipelines.defs.celery_worker, worker, --concurrency, "4"]
    deploy: {replicas: 2}
    stop_grace_period: 2m

  api:
    <<: *service
    command: [consdb-pipelines, serve, --host, 0.0.0.0, --port, "8080"]
    # The one published service does not get the owner's login to Dagster's history.
    environment: {}
    env_file: [settings.env, reader.env]
    volumes: ["./config:/etc/consdb-pipelines:ro"]
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/healthz')"]

  watcher:
    <<: *writer
    profiles: [kpf]
    command: [consdb-pipelines, tsdb, watch]
    healthcheck:
      <<: *probe
      test: [CMD, python, -m, consdb_pipelines.kpf.liveness]

volumes:
  storage:
