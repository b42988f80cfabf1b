from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import requests

from tests.team.stack import Stack, filled_env_example, need_modules, need_program
from tests.team.users import SEARCH, Job, User, as_options, output_of


@pytest.fixture(scope="session")
def stack():
    """The stack with nothing started. Its folder is not pytest's, which only its owner enters."""
    need_program("docker-compose")
    variables = filled_env_example() | {"MLFLOW_WORKERS": "1", "MODEL_NAME": "moods"}
    with TemporaryDirectory() as folder, closing(Stack(Path(folder), variables)) as stack:
        yield stack


@pytest.fixture(scope="session")
def users(stack):
    """Two accounts on the services that `docker compose up` starts, opened to a team."""
    need_modules("psycopg", "optuna_dashboard", "flask_wtf")
    stack.start("postgres")
    for container in [stack.start("mlflow"), stack.start("optuna-dashboard")]:
        container.wait_until_healthy()
    users = [User(name, stack, stack.folder / name) for name in ("first", "second")]
    accounts = {user.name: user.password for user in users}
    accounts["champion"] = stack.variables["MLFLOW_CHAMPION_PASSWORD"]
    for name, password in accounts.items():
        requests.post(
            f"{stack.url(5000)}/api/2.0/mlflow/users/create",
            json={"username": name, "password": password},
            auth=("admin", stack.variables["MLFLOW_ADMIN_PASSWORD"]),
        ).raise_for_status()
    return users


@pytest.fixture(scope="session")
def jobs(users, manifest):
    """Both users' different searches, run at the same time."""
    searches = {"moods": [16, 32], "other moods": [12, 24, 40]}
    started = [
        user.start(
            *("boaw", "run", manifest, "--preset=quick", "--jobs=1", f"--name={name}"),
            *as_options(SEARCH | {"streams.boaw.N": sizes}),
        )
        for user, (name, sizes) in zip(users, searches.items(), strict=True)
    ]
    try:
        outputs = [output_of(process) for process in started]
    finally:
        for process in started:
            process.kill()
    return list(map(Job, users, searches, searches.values(), outputs))
