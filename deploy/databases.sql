-- Runs once, on an empty volume. MLflow and Optuna cannot share a database, because each keeps
-- its schema's version in a table named alembic_version.
\getenv mlflow_password MLFLOW_DB_PASSWORD
\getenv optuna_password OPTUNA_DB_PASSWORD

CREATE ROLE mlflow LOGIN PASSWORD :'mlflow_password';
CREATE DATABASE mlflow OWNER mlflow;

CREATE ROLE optuna LOGIN PASSWORD :'optuna_password';
CREATE DATABASE optuna OWNER optuna;

-- The whole team knows Optuna's password, so it must open nothing else.
REVOKE ALL ON DATABASE mlflow, optuna, postgres FROM PUBLIC;
