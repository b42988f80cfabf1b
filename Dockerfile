# The image of every service in docker-compose.yml but PostgreSQL.
ARG PYTHON_VERSION=3.12
FROM python:${PYTHON_VERSION}-slim

# curl runs the health checks.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl \
    && rm -r /var/lib/apt/lists/*

ARG EXTRAS=dask,postgres
# Fixed, because a newer release refuses its database until that is upgraded: see docs/team.md.
ARG MLFLOW_VERSION=3.19.0
ARG OPTUNA_VERSION=5.1.0
COPY . /opt/boaw-mlops
RUN pip install --no-cache-dir "/opt/boaw-mlops[${EXTRAS}]" \
    "mlflow[auth]==${MLFLOW_VERSION}" "optuna==${OPTUNA_VERSION}" optuna-dashboard

# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 1000 boaw && install --directory --owner boaw /srv/artifacts
USER 1000

# Dask's workers may run as any user, who then has no name and no home, and cannot write beside
# the installed code.
ENV USER=boaw HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba
ENV MLFLOW_DISABLE_TELEMETRY=true ORT_DISABLE_TELEMETRY=1
# The image holds no encoder: a served model carries its own. To train here, mount a volume on
# HF_HOME, or the default preset downloads Whisper again in every new container.
ENV HF_HOME=/tmp/huggingface
WORKDIR /tmp
CMD ["boaw", "--help"]
