"""Downloads, from a small hub on the loopback address."""

import hashlib
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from huggingface_hub import constants, file_download

import boaw_mlops
from boaw_mlops import BoawError, InputError
from boaw_mlops.frontends import Pretrained, checkpoint
from tests.frontends.signals import voice
from tests.frontends.whispers import write_whisper
from tests.support import free_port, rewrite

OLD, NEW, PINNED = "a" * 40, "b" * 40, "973afd24965f72e36ca33b3055d56a652f456b4d"
CLIP = voice(0.3, 120)


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.describe()

    def do_GET(self):
        content = self.describe()
        if self.path.endswith(".safetensors"):
            content = self.server.mishap(content)
            self.server.sent += len(content)
        self.wfile.write(content)

    def describe(self):
        revision, name = self.path.split("/")[-2:]
        commit = self.server.branch if revision == "main" else revision
        file = self.server.folder / commit / name
        whole = file.read_bytes() if file.exists() else b""
        start = int(self.headers.get("Range", "bytes=0-")[6:].partition("-")[0])
        self.send_response(404 if not whole else 206 if start else 200)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", f'"{hashlib.sha256(whole).hexdigest()}"')
        self.send_header("Content-Length", len(whole) - start)
        if not whole:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        return whole[start:]

    def log_message(self, *_):
        pass


@pytest.fixture
def connect(tmp_path, monkeypatch):
    """Begin as a new process would, with the hub at this port."""

    def connect(port):
        address = f"http://127.0.0.1:{port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(checkpoint, "_snapshot", cache(checkpoint._snapshot.__wrapped__))

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 1000)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    return connect


@pytest.fixture
def hub(tmp_path, connect):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.branch, server.sent, server.mishap = tmp_path, OLD, 0, lambda x: x
        for seed, commit in enumerate((OLD, NEW, PINNED)):
            write_whisper(tmp_path / commit, seed)
        server.size = (tmp_path / OLD / "model.safetensors").stat().st_size
        connect(server.server_port)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def assert_is(frontend, folder):
    expected = Pretrained(model=str(folder)).extract(CLIP)
    np.testing.assert_array_equal(frontend.extract(CLIP), expected)


def test_the_default_is_announced_fetched_once_at_its_commit_and_then_needs_no_hub(
    hub, connect, caplog, capsys
):
    Pretrained().check()
    assert hub.sent == 0
    assert Pretrained().pinned().hub_revision == PINNED
    assert "model.safetensors of openai/whisper-small (0.3 MB)" in caplog.text
    assert "100%" in capsys.readouterr().err
    connect(free_port())
    assert_is(Pretrained(), hub.folder / PINNED)
    assert hub.sent == hub.size


def test_a_branch_is_followed_online_and_remembered_offline_but_a_pin_stays(hub, connect):
    pinned = Pretrained(model="some/model").pinned()
    hub.branch = NEW
    for port in (hub.server_port, free_port()):
        connect(port)
        assert_is(Pretrained(model="some/model"), hub.folder / NEW)
        assert_is(pinned, hub.folder / OLD)
    with pytest.raises(InputError, match="is a folder"):
        Pretrained(model=str(hub.folder / OLD), revision=OLD).pinned()


def test_a_download_that_was_cut_resumes_in_the_next_command(hub, connect, monkeypatch):
    monkeypatch.setattr(file_download.time, "sleep", lambda _: None)
    hub.mishap = lambda content: content[: 100_000 - hub.sent]
    with pytest.raises(BoawError, match="resumes from here"):
        Pretrained().pinned()
    hub.mishap = lambda content: content
    connect(hub.server_port)
    assert_is(Pretrained(), hub.folder / PINNED)
    assert hub.sent == hub.size


def test_weights_that_arrive_damaged_are_never_used(hub):
    hub.mishap = lambda content: content[:-4] + bytes(3) + b"\1"
    with pytest.raises(BoawError, match="arrived damaged"):
        Pretrained().pinned()
    hub.mishap = lambda content: content
    assert_is(Pretrained(), hub.folder / PINNED)


def test_a_model_with_pickled_weights_alone_is_refused(hub):
    (hub.folder / OLD / "model.safetensors").unlink()
    with pytest.raises(InputError, match="pickled weights are never loaded"):
        Pretrained(model="some/model").pinned()


def test_without_a_hub_a_run_stops_before_any_work_and_names_the_ways_out(
    connect, manifest, workspace
):
    connect(free_port())
    with pytest.raises(InputError, match=r"--preset classic.*frontend\.model=FOLDER"):
        boaw_mlops.run(manifest)
    assert not list(workspace.iterdir())
    assert len(boaw_mlops.check(manifest)) == 72


def test_a_bad_manifest_is_refused_before_the_download(hub, manifest, workspace):
    data = rewrite(manifest, workspace / "m.csv", lambda rows: [r | {"label": "a"} for r in rows])
    with pytest.raises(InputError, match="at least 2 classes"):
        boaw_mlops.run(data)
    assert hub.sent == 0
