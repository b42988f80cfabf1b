# Laid over docker-compose.yml, this opens the two services that ask for a password, MLflow and
# PostgreSQL, to other machines. Paths start at the repository's root. See docs/team.md.
services:
  postgres:
    ports: !override ["${TEAM_ADDRESS:?set it in .env}:${POSTGRES_PORT:-5432}:5432"]

  mlflow:
    command: >
      mlflow server --host 0.0.0.0 --port 5000 --workers ${MLFLOW_WORKERS:-2}
      --backend-store-uri postgresql+psycopg:///mlflow
      --serve-artifacts --artifacts-destination /srv/artifacts
      --app-name basic-auth
    environment:
      MLFLOW_AUTH_CONFIG_PATH: /etc/boaw/authentication.ini
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_ADMIN_PASSWORD:?set it in .env}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_SECRET_KEY:?set it in .env}
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:*,localhost:*,127.0.0.1:*,${TEAM_HOST:?set it in .env},${TEAM_HOST}:*
      # Without this, MLflow refuses its own pages' POST requests under any name but localhost.
      MLFLOW_SERVER_CORS_ALLOWED_ORIGINS: http://${TEAM_HOST}:${MLFLOW_PORT:-5000},https://${TEAM_HOST}
    volumes: ["./deploy/authentication.ini:/etc/boaw/authentication.ini:ro"]
    ports: !override ["${TEAM_ADDRESS:?set it in .env}:${MLFLOW_PORT:-5000}:5000"]

  champion:
    environment:
      MLFLOW_TRACKING_USERNAME: champion
      MLFLOW_TRACKING_PASSWORD: ${MLFLOW_CHAMPION_PASSWORD:?set it in .env}
