"""Who may use `boaw serve`, and what it writes down about them."""

import re
import urllib.request

import pytest
from typer.testing import CliRunner

from boaw_mlops.cli import app
from boaw_mlops.errors import InputError
from boaw_mlops.serving.access import TOKEN_VARIABLE
from boaw_mlops.workflow import serving
from tests.serving.client import TOKEN, WAV
from tests.support import wait_until

pytestmark = pytest.mark.xdist_group("serving")


@pytest.mark.parametrize("given", [None, TOKEN, "Bearer", f"Bearer {TOKEN[:-1]}", "Bearer größe"])
def test_only_the_page_and_the_health_check_need_no_token(boaw_server, given):
    def status(method, path):
        return boaw_server.call(method, path, {"Authorization": given}).status_code

    assert {status("GET", path) for path in ("/", "/page.js", "/ping", "/health")} == {200}
    assert {status("GET", path) for path in ("/model", "/metrics", "/version", "/x")} == {401}
    assert status("POST", "/invocations") == 401


def test_a_client_that_is_still_sending_sees_its_refusal(boaw_server):
    """urllib asks for the connection to be closed, and reads nothing until all is sent."""
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(f"{boaw_server.url}/invocations", bytes(30 * 2**20))


class WouldListen(Exception):
    pass


@pytest.mark.parametrize(
    ("options", "token", "outcome"),
    [
        (["--host=127.0.0.2"], "", WouldListen),
        (["--host=localhost"], "", WouldListen),
        (["--host=0.0.0.0"], " ", InputError),
        (["--host=::"], "", InputError),
        (["--host="], "", InputError),
        (["--host=192.0.2.7"], "", InputError),
        (["--host=0.0.0.0"], TOKEN, WouldListen),
        (["--host=0.0.0.0", "--allow-anonymous"], "", WouldListen),
        ([], "größe", InputError),
    ],
)
def test_beyond_loopback_it_needs_a_token_or_a_waiver(options, token, outcome, monkeypatch):
    def stop_short(port, host):
        raise WouldListen

    monkeypatch.setattr(serving, "check_port", stop_short)
    result = CliRunner().invoke(app, ["serve", "nowhere", *options], env={TOKEN_VARIABLE: token})
    assert isinstance(result.exception, outcome)
    assert outcome is WouldListen or TOKEN_VARIABLE in str(result.exception)


def test_each_request_leaves_one_line_and_none_of_its_content(boaw_server, evaluated):
    boaw_server.call("GET", "/version")
    wait_until(lambda: "/version" in boaw_server.log().splitlines()[-1])
    before = len(boaw_server.log().splitlines())
    boaw_server.post(evaluated.audio[0], WAV, speaker="SECRET")
    boaw_server.post(b"SECRET", WAV, start="SECRET")
    boaw_server.call("SECRET", "/SECRET")
    boaw_server.call("GET", "/model", {"Authorization": "Bearer SECRET"})
    wait_until(lambda: "status=401" in boaw_server.log().splitlines()[-1])
    lines = boaw_server.log().splitlines()[before:]
    assert [re.sub(r"^\S+ | seconds=[\d.]+", "", line) for line in lines] == [
        f"method=POST route=/invocations status=200 bytes={len(evaluated.audio[0])} version=1",
        "method=POST route=/invocations status=400 bytes=6 version=1",
        "method=other route=other status=404 bytes=0 version=-",
        "method=GET route=/model status=401 bytes=0 version=-",
    ]
    written = boaw_server.log() + boaw_server.call("GET", "/metrics").text
    assert "SECRET" not in written
    assert TOKEN not in written
