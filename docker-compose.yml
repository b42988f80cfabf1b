# A tracking server for boaw-mlops, on this machine's loopback address. See docs/team.md.
name: boaw

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-boaw: &boaw
  <<: *service
  init: true
  user: "1000:1000"
  build:
    context: .
    args:
      PYTHON_VERSION: ${PYTHON_VERSION:-3.12}
      EXTRAS: ${EXTRAS:-dask,postgres}

x-health: &health
  interval: 10s
  timeout: 5s
  start_period: 2m

services:
  postgres:
    <<: *service
    image: postgres:17
    user: postgres
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      POSTGRES_INITDB_ARGS: --auth-host=scram-sha-256
      MLFLOW_DB_PASSWORD: ${MLFLOW_DB_PASSWORD:?set it in .env}
      OPTUNA_DB_PASSWORD: ${OPTUNA_DB_PASSWORD:?set it in .env}
    volumes:
      - databases:/var/lib/postgresql/data
      - ./deploy/databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    healthcheck:
      <<: *health
      # Over TCP, which opens only once databases.sql has run.
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432]

  mlflow:
    <<: *boaw
    command: >
      mlflow server --host 0.0.0.0 --port 5000 --workers ${MLFLOW_WORKERS:-2}
      --backend-store-uri postgresql+psycopg:///mlflow
      --serve-artifacts --artifacts-destination /srv/artifacts
    environment:
      # The driver reads these, so no URL holds a password that a log could repeat.
      PGHOST: postgres
      PGPORT: 5432
      PGUSER: mlflow
      PGPASSWORD: ${MLFLOW_DB_PASSWORD:?set it in .env}
      # This list replaces MLflow's own, which lacks the name that other services call.
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:*,localhost:*,127.0.0.1:*
      # Its job runner serves only the GenAI features, and takes 2 GB.
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    volumes: ["artifacts:/srv/artifacts"]
    ports: ["127.0.0.1:${MLFLOW_PORT:-5000}:5000"]
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:5000/health"]

  optuna-dashboard:
    <<: *boaw
    # The dashboard cannot start on an empty database. Listing the studies creates the tables.
    command: >
      sh -c "optuna studies --storage postgresql+psycopg:///optuna > /dev/null &&
      exec optuna-dashboard postgresql+psycopg:///optuna --host 0.0.0.0 --port 8080"
    environment:
      PGHOST: postgres
      PGPORT: 5432
      PGUSER: optuna
      PGPASSWORD: ${OPTUNA_DB_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:${DASHBOARD_PORT:-8080}:8080"]
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:8080/api/meta"]

  dask-scheduler:
    <<: *boaw
    profiles: [dask]
    command: >
      dask scheduler --host 0.0.0.0 --port 8786 --no-dashboard --dashboard-address 127.0.0.1:8787
    ports: ["127.0.0.1:${DASK_PORT:-8786}:8786"]
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:8787/health"]

  dask-worker:
    <<: *boaw
    profiles: [dask]
    # The owner of the shared folder, so that both sides can write to the cache in it.
    user: ${SHARED_OWNER:-1000:1000}
    # Docker restarts a dead worker, so Dask's nanny process is not needed.
    command: >
      dask worker tcp://dask-scheduler:8786 --host 0.0.0.0 --nthreads ${DASK_THREADS:-2}
      --no-nanny --no-dashboard --dashboard-address 127.0.0.1:8790
    scale: ${DASK_WORKERS:-2}
    environment:
      # The workers share one download of the encoder, with each other and with the caller.
      HF_HOME: ${SHARED_DIR:-/srv/boaw}/huggingface
    volumes:
      - type: bind
        source: ${SHARED_DIR:-/srv/boaw}
        target: ${SHARED_DIR:-/srv/boaw}
        bind: { create_host_path: false }
    depends_on:
      dask-scheduler: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:8790/health"]

  champion:
    <<: *boaw
    profiles: [serve]
    command:
      - boaw
      - serve
      - models:/${MODEL_NAME:-synthetic-demo}@champion
      - --host=0.0.0.0
      - --port=5001
      # Only other services and this machine reach the port. A token, if there is one, still holds.
      - --allow-anonymous
    environment:
      BOAW_SERVER_TOKEN: ${CHAMPION_TOKEN:-}
      MLFLOW_TRACKING_URI: http://mlflow:5000
    ports: ["127.0.0.1:${CHAMPION_PORT:-5001}:5001"]
    depends_on:
      mlflow: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:5001/ping"]

volumes:
  databases:
  artifacts:
