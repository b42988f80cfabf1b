import re

import pytest

from boaw_mlops.serving.access import TOKEN_VARIABLE, required_token
from tests.team.stack import ALONE, OPENED, ROOT, compose_config, filled_env_example, read_services

pytestmark = pytest.mark.slow

either = pytest.mark.parametrize("files", [ALONE, OPENED], ids=["alone", "opened"])


def addresses(services):
    return {name: {port["host_ip"] for port in s.get("ports", [])} for name, s in services.items()}


@either
def test_every_service_has_a_health_check_and_is_not_root(files):
    services = read_services(files, filled_env_example())
    assert {name: service.get("profiles") for name, service in services.items()} == {
        "postgres": None,
        "mlflow": None,
        "optuna-dashboard": None,
        "dask-scheduler": ["dask"],
        "dask-worker": ["dask"],
        "champion": ["serve"],
    }
    for service in services.values():
        assert service["healthcheck"]["test"][0] == "CMD"
        assert service["user"].partition(":")[0] not in {"0", "root"}


def test_ports_bind_to_loopback_and_only_those_with_passwords_open_to_a_team():
    variables = filled_env_example() | {"TEAM_ADDRESS": "192.0.2.7"}
    alone, opened = (addresses(read_services(files, variables)) for files in (ALONE, OPENED))
    assert set().union(*alone.values()) == {"127.0.0.1"}
    assert opened == alone | {"mlflow": {"192.0.2.7"}, "postgres": {"192.0.2.7"}}


def test_opening_to_a_team_only_adds_authentication_to_the_servers_command():
    alone, opened = (read_services(f, filled_env_example())["mlflow"] for f in (ALONE, OPENED))
    assert opened["command"] == [*alone["command"], "--app-name", "basic-auth"]


@pytest.mark.parametrize("name", filled_env_example())
def test_no_password_has_a_default(name):
    variables = filled_env_example()
    del variables[name]
    result = compose_config(OPENED, variables)
    assert result.returncode != 0
    assert f"required variable {name} is missing" in result.stderr


def test_three_passwords_are_enough_on_one_machine():
    needed = ["POSTGRES_PASSWORD", "MLFLOW_DB_PASSWORD", "OPTUNA_DB_PASSWORD"]
    assert compose_config(ALONE, dict.fromkeys(needed, "any")).returncode == 0


@either
def test_no_password_is_in_a_command_line(files):
    variables = filled_env_example()
    services = read_services(files, variables).values()
    commands = str([(service["command"], service["healthcheck"]) for service in services])
    assert not [name for name in variables if "TEAM" not in name and variables[name] in commands]


@pytest.mark.parametrize("token", [None, "sesame"])
def test_the_champion_may_listen_in_its_container_with_or_without_a_token(token, monkeypatch):
    """The stack's other tests move it to loopback, where it needs no leave."""
    variables = filled_env_example() | ({"CHAMPION_TOKEN": token} if token else {})
    champion = read_services(ALONE, variables)["champion"]
    monkeypatch.setenv(TOKEN_VARIABLE, champion["environment"][TOKEN_VARIABLE])
    waived = "--allow-anonymous" in champion["command"]
    assert required_token("0.0.0.0", allow_anonymous=waived) == token


def test_env_example_names_exactly_the_variables_that_are_read():
    read = set(re.findall(r"\$\{(\w+)", "".join((ROOT / file).read_text() for file in OPENED)))
    named = re.findall(r"^#?(\w+)=", (ROOT / ".env.example").read_text(), re.MULTILINE)
    assert set(named) == read | {"COMPOSE_FILE"}
