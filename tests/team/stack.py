"""The compose file's services, started as plain processes on the loopback address.

Commands, environments and health checks are the file's own. Only what Docker would provide is
replaced: host names, ports and mounts.
"""

import json
import os
import re
import secrets
import shutil
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

import matplotlib
import psutil
import pytest

from tests.support import BIN, PATIENCE, free_port, wait_until

ROOT = Path(__file__).parents[2]
ALONE = ["docker-compose.yml"]
OPENED = [*ALONE, "deploy/team.yml"]
LOOPBACK = "127.0.0.1"
INHERITED = {"NUMBA_CACHE_DIR", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}
"""Where compiled code is kept, and BLAS's kernel, since another gives other last digits."""


def need(what, found):
    """Skip a test whose tool is missing, except in CI, where that would hide a fault."""
    if not found:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"{what} is not installed: see .ci/install-services and the 'integration' extra")
    return found


def need_modules(*names):
    for name in names:
        need(name, find_spec(name))


def need_program(name):
    return need(name, shutil.which(name))


@contextmanager
def chromium(*options):
    need_modules("playwright")
    from playwright.sync_api import sync_playwright

    # The pages get nothing from any other machine.
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    program, options = need_program("chromium"), [offline, "--disable-gpu", *options]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=options)


def new_password():
    return f"pw{secrets.token_hex(8)}"


def filled_env_example():
    """Give a value to each variable that .env.example leaves empty."""
    names = re.findall(r"^(\w+)=$", (ROOT / ".env.example").read_text(), re.MULTILINE)
    team = {"TEAM_ADDRESS": LOOPBACK, "TEAM_HOST": "speech.example"}
    return {name: team.get(name) or new_password() for name in names}


def compose_config(files, variables):
    """Run `docker-compose config` with these variables over .env.example, and no others."""
    command = [need_program("docker-compose"), "--env-file=.env.example", "--profile=*"]
    command += [*(f"--file={file}" for file in files), "config", "--format=json"]
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)


def read_services(files, variables):
    result = compose_config(files, variables)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["services"]


def bare_environment(home):
    """What any process has. No setting or store of the person who runs the tests gets through."""
    postgres = sorted(Path("/usr/lib/postgresql").glob("*/bin"))[-1:]
    return {
        "PATH": os.pathsep.join(map(str, [BIN, *postgres, os.environ["PATH"]])),
        "PYTHONPATH": str(ROOT),
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "MPLCONFIGDIR": matplotlib.get_cachedir(),  # Or each new home would list all fonts.
        **{key: os.environ[key] for key in INHERITED & os.environ.keys()},
    }


def family(process):
    try:
        return [*process.children(recursive=True), process]
    except psutil.NoSuchProcess:
        return []


@dataclass
class Container:
    """One process of a service."""

    process: psutil.Popen
    health_check: list
    environment: dict
    log: Path

    def wait_until_healthy(self):
        def healthy():
            assert self.process.poll() is None, self.log.read_text()
            check = subprocess.run(self.health_check, env=self.environment, capture_output=True)
            return check.returncode == 0

        wait_until(healthy, self.log.read_text)
        sockets = []
        for each in family(self.process):
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                sockets += [s for s in each.net_connections() if s.status == psutil.CONN_LISTEN]
        assert {socket.laddr.ip for socket in sockets} <= {LOOPBACK}, sockets
        return self

    def kill(self):
        for each in reversed(family(self.process)):
            with suppress(psutil.NoSuchProcess):
                each.kill()
        self.process.wait()


@dataclass
class Stack:
    folder: Path
    variables: dict
    ports: dict = field(default_factory=dict)
    """The free port that stands in for each port of the compose file."""
    containers: list = field(default_factory=list)

    def port(self, inner):
        return self.ports.setdefault(str(inner), free_port())

    def url(self, inner):
        return f"http://{LOOPBACK}:{self.port(inner)}"

    def start(self, name, files=OPENED, own_port=None):
        """Start a service. With `own_port`, it leaves that port's usual stand-in to another."""
        need_program("curl")
        service = read_services(files, self.variables)[name]
        if name == "postgres":
            return self._start_postgres(service)
        assert "0.0.0.0" in str(service["command"]), "Without a host, it may listen everywhere."
        ports = {str(own_port): free_port()} if own_port else {}
        command = [self._translate(word, service, ports) for word in service["command"]]
        return self._spawn(name, service, command, ports)

    def logs(self):
        return "".join(container.log.read_text() for container in self.containers)

    def close(self):
        for container in reversed(self.containers):
            if container.log.name == "postgres.log" and container.process.poll() is None:
                container.process.send_signal(2)  # Its fast shutdown, which frees shared memory.
                container.process.wait(PATIENCE)
            container.kill()

    def _translate(self, text, service, ports):
        text = text.replace("0.0.0.0", LOOPBACK)
        text = re.sub(r"^postgres$|(?<=//)(mlflow|dask-scheduler)(?=:)", LOOPBACK, text)
        text = re.sub(
            r"(?:^|(?<=[ :=]))([58]\d{3})\b",
            lambda port: str(ports.get(port[0]) or self.port(port[0])),
            text,
        )
        for mount in service.get("volumes", []):
            text = text.replace(mount["target"], str(self.folder / mount["source"]))
        return text

    def _spawn(self, name, service, command, ports, **options):
        home = self.folder / f"{len(self.containers)}-{name}"
        home.mkdir()
        environment = bare_environment(home) | {
            key: self._translate(value, service, ports)
            for key, value in service.get("environment", {}).items()
        }
        check = [self._translate(word, service, ports) for word in service["healthcheck"]["test"]]
        log = home / f"{name}.log"
        with log.open("w") as output:
            process = psutil.Popen(
                command, env=environment, cwd=home, stdout=output, stderr=output, **options
            )
        self.containers.append(Container(process, check[1:], environment, log))
        return self.containers[-1]

    def _start_postgres(self, service):
        """Do what the entry point of PostgreSQL's image does on an empty volume."""
        environment = bare_environment(self.folder) | service["environment"]
        need("PostgreSQL", shutil.which("initdb", path=environment["PATH"]))
        data, password = self.folder / "databases", self.folder / "superuser"
        data.mkdir()
        password.write_text(environment["POSTGRES_PASSWORD"])
        user = {"user": service["user"]} if os.geteuid() == 0 else {}  # It refuses to run as root.
        if user:
            self.folder.chmod(0o711)
            for path in (data, password):
                shutil.chown(path, **user)
        initdb = ["initdb", "--username=postgres", f"--pwfile={password}", "--no-sync", data]
        initdb += environment["POSTGRES_INITDB_ARGS"].split()
        subprocess.run(initdb, env=environment, cwd=data, check=True, **user)

        port = str(self.port(5432))
        command = ["postgres", "-D", data, "-h", LOOPBACK, "-p", port, "-k", "", "-F"]
        container = self._spawn("postgres", service, command, {}, **user).wait_until_healthy()
        (script,) = (m["source"] for m in service["volumes"] if "initdb.d" in m["target"])
        psql = ["psql", "-h", LOOPBACK, "-p", port, "-U", "postgres", "-v", "ON_ERROR_STOP=1"]
        environment["PGPASSWORD"] = environment["POSTGRES_PASSWORD"]
        subprocess.run([*psql, "-f", script], env=environment, check=True)
        return container
