# What `mlflow run` installs, unless it is given --env-manager local.
python: "3.12"
dependencies: [".[dask,postgres]"]
