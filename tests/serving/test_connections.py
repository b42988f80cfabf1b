"""`boaw serve` with slow, compressing and foreign clients, and with a registry that changes."""

import gzip
import socket
import threading
from contextlib import ExitStack, contextmanager

import pytest
import requests
import uvicorn

import boaw_mlops
from boaw_mlops import InputError
from boaw_mlops.serving.access import TOKEN_VARIABLE
from boaw_mlops.tracking.connection import connect
from tests.serving.client import AUTHORISED, JSON, STORED, TOKEN, Client, body_for
from tests.support import BIN, PATIENCE, free_port, server, wait_until

pytestmark = pytest.mark.xdist_group("serving")

MODEL, CLIP = STORED / "regression", (STORED / "clip.flac").read_bytes()
HALF_A_HEADER = b"POST /invocations HTTP/1.1\r\nHost: x\r\nContent-Ty"
HALF_A_BODY = HALF_A_HEADER + b"pe: audio/wav\r\nContent-Length: 99\r\n\r\nRIFF"


@contextmanager
def serve(model, host="127.0.0.1", **options):
    """Run the whole command in a thread, and give its client once it listens."""
    programs, run, port = [], uvicorn.Server.run, free_port()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(uvicorn.Server, "run", lambda self: (programs.append(self), run(self)))
        patch.setattr(uvicorn.Config, "configure_logging", lambda _: None)
        thread = threading.Thread(
            target=boaw_mlops.serve, args=(model, port, host), kwargs=options, daemon=True
        )
        thread.start()
        wait_until(lambda: not thread.is_alive() or any(each.started for each in programs))
    (program,) = programs
    try:
        yield Client(port)
    finally:
        program.should_exit = True
        thread.join(PATIENCE)


@contextmanager
def having_sent(port, beginning):
    with socket.create_connection(("127.0.0.1", port), timeout=30) as link:
        link.sendall(beginning)
        yield link


@pytest.mark.slow
def test_half_a_header_is_timed_out_but_a_slow_body_is_not(monkeypatch):
    monkeypatch.setattr("boaw_mlops.serving.connections.HEADER_SECONDS", 0.5)
    with serve(MODEL) as client, ExitStack() as stack:
        uploading = stack.enter_context(client.posting(CLIP[:9], "audio/flac", len(CLIP)))
        silent, first, second = (
            stack.enter_context(having_sent(client.port, beginning))
            for beginning in (b"", HALF_A_HEADER, b"HEAD /ping HTTP/1.1\r\nHost: x\r\n\r\n")
        )
        assert second.recv(9999).startswith(b"HTTP/1.1 200")
        second.sendall(HALF_A_HEADER)
        for link in (silent, first, second):
            assert not link.makefile("rb").read().strip()
        uploading.send(CLIP[9:])
        assert uploading.getresponse().status == 200


@pytest.mark.slow
def test_more_stalled_clients_than_files_neither_stop_the_server_nor_fill_its_log(tmp_path):
    port, log = free_port(), tmp_path / "server.log"
    limited = ["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh"]
    command = [*limited, BIN / "boaw", "serve", MODEL, "--port", port, "--timeout", 3 * PATIENCE]
    with server(command, port, log), ExitStack() as stack:
        for beginning in 300 * [HALF_A_HEADER] + 300 * [HALF_A_BODY]:
            stack.enter_context(having_sent(port, beginning))
        assert requests.get(f"http://127.0.0.1:{port}/ping", timeout=30).ok
        assert "Traceback" not in log.read_text()


def test_a_compressed_body_is_told_so(boaw_server):
    headers = {"Content-Type": JSON, "Content-Encoding": "gzip"}
    body = gzip.compress(body_for("inputs", [CLIP])[0])
    response = boaw_server.call("POST", "/invocations", headers, data=body)
    assert (response.status_code, response.headers["Accept-Encoding"]) == (415, "identity")
    assert "Content-Encoding" in response.json()["message"]


def test_it_listens_on_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("This machine has no IPv6")
    with serve(MODEL, "::1") as client, socket.create_connection(("::1", client.port)) as link:
        link.sendall(b"GET /ping HTTP/1.0\r\n\r\n")
        assert link.recv(9999).startswith(b"HTTP/1.1 200")


def test_only_the_pages_of_an_allowed_origin_may_read_answers(monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    ours, allowed = "https://app.example.org", "Access-Control-Allow-Origin"
    asking = {"Access-Control-Request-Method": "POST", "Authorization": None}
    asking["Access-Control-Request-Headers"] = "authorization,content-type"
    with serve(MODEL, allow_origin=f"{ours}/") as client:
        for origin in (ours, "https://example.org"):
            permission = client.call("OPTIONS", "/invocations", asking | {"Origin": origin})
            answer = client.call("POST", "/invocations", {"Origin": origin}, files={"audio": CLIP})
            assert permission.ok == (answer.headers.get(allowed) == origin) == (origin == ours)
        assert "X-Model-Version" in answer.headers["Access-Control-Expose-Headers"]
        refused = client.call("GET", "/model", dict.fromkeys(AUTHORISED) | {"Origin": ours})
        assert (refused.status_code, refused.headers[allowed]) == (401, ours)
    with pytest.raises(InputError, match="a site without a path"):
        boaw_mlops.serve(MODEL, allow_origin=["app.example.org"])


@pytest.mark.parametrize(
    "uri", ["models:/m@champion", pytest.param("models:/m/1", marks=pytest.mark.slow)]
)
@pytest.mark.usefixtures("workspace")
def test_a_deleted_model_makes_way_for_the_next_of_its_name_and_number(uri):
    def register(store, kind):
        store.create_registered_model("m")
        store.create_model_version("m", (STORED / kind).as_uri())
        store.set_registered_model_alias("m", "champion", 1)

    with connect("create") as store:
        register(store, "regression")
        with serve(uri, refresh=0.05) as client:
            store.delete_registered_model("m")
            register(store, "classifier")
            wait_until(lambda: "label" in client.predict([CLIP]))
