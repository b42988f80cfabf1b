"""Downloads, from a small hub on the loopback address."""

import hashlib
import json
import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from huggingface_hub import constants, file_download, hf_hub_download, utils

import boaw_mlops
from boaw_mlops import BoawError, InputError
from boaw_mlops.frontends import Pretrained, checkpoint, model_files
from boaw_mlops.frontends.hub import find_snapshot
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
        if self.path.endswith(".safetensors") and self.headers["Range"] != "bytes=0-0":
            content = self.server.mishap(content)
            self.server.sent += len(content)
        self.wfile.write(content)

    def describe(self):
        revision, name = self.path.split("/")[-2:]
        commit = self.server.branch if revision == "main" else revision
        file = self.server.folder / commit / name
        whole = file.read_bytes() if file.exists() else b""
        wanted = self.server.serves_ranges and self.headers["Range"]
        first, last = (wanted or "bytes=0-")[6:].split("-")
        content = whole[int(first) : int(last) + 1 if last else None]
        if refusal := self.server.refusals.get(name):
            self.send_response(refusal[0])
            self.send_header("X-Error-Code", refusal[1])
            return self.end_headers()
        self.send_response(404 if not whole else 206 if wanted else 200)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", f'"{hashlib.sha256(whole).hexdigest()}"')
        self.send_header("Content-Length", len(content))
        if not whole:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        return content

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
        server.refusals, server.serves_ranges = {}, True
        for seed, commit in enumerate((OLD, NEW, PINNED)):
            write_whisper(tmp_path / commit, seed)
        server.size = (tmp_path / OLD / "model.safetensors").stat().st_size
        connect(server.server_port)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def used(hub, monkeypatch):
    """List the default's parts, and give a count of the bytes that its first blocks use."""
    whole = (hub.folder / PINNED / "model.safetensors").read_bytes()
    data = 8 + int.from_bytes(whole[:8], "little")
    spans = [(0, 0, data)]
    for name, entry in json.loads(whole[8:data]).items():
        first_use = int(name.split(".")[3]) + 1 if ".layers." in name else 0
        start, stop = (data + offset for offset in entry["data_offsets"])
        if len(spans) > 1 and spans[-1][0] == first_use:
            start = spans.pop()[1]
        spans.append((first_use, start, stop))
    parts = [(*each, hashlib.sha256(whole[each[1] : each[2]]).hexdigest()) for each in spans]
    monkeypatch.setitem(model_files._PARTS, hashlib.sha256(whole).hexdigest(), parts)
    return lambda blocks: sum(stop - start for first, start, stop in spans if first <= blocks)


def assert_is(frontend, folder):
    expected = Pretrained(model=str(folder), last_layer=frontend.last_layer).extract(CLIP)
    np.testing.assert_array_equal(frontend.extract(CLIP), expected)


def test_the_default_is_announced_fetched_once_at_its_commit_and_then_needs_no_hub(
    hub, connect, caplog, capsys
):
    Pretrained().check()
    assert hub.sent == 0
    assert Pretrained().pinned().hub_revision == PINNED
    assert "0.3 MB of model.safetensors of openai/whisper-small" in caplog.text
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


@pytest.fixture(params=["whole", "in parts"])
def either_way(request):
    if request.param == "in parts":
        request.getfixturevalue("used")


@pytest.mark.usefixtures("either_way")
def test_a_download_that_was_cut_resumes_in_the_next_command(hub, connect, monkeypatch):
    monkeypatch.setattr(file_download.time, "sleep", lambda _: None)
    hub.mishap = lambda content: content[: 100_000 - hub.sent]
    with pytest.raises(BoawError, match="resumes from here"):
        Pretrained().pinned()
    assert not cached_weights(hub)
    hub.mishap = lambda content: content
    connect(hub.server_port)
    assert_is(Pretrained(), hub.folder / PINNED)
    assert 0 <= hub.sent - hub.size < constants.DOWNLOAD_CHUNK_SIZE


@pytest.mark.usefixtures("either_way")
def test_weights_that_arrive_damaged_are_never_used(hub):
    hub.mishap = lambda content: content[:-4] + bytes(3) + b"\1"
    with pytest.raises(BoawError, match="arrived damaged"):
        Pretrained().pinned()
    hub.mishap = lambda content: content
    assert_is(Pretrained(), hub.folder / PINNED)


def cached_weights(hub, suffix=""):
    return next((hub.folder / "hub cache").glob(f"*/snapshots/*/model.safetensors{suffix}"), None)


def damage(file, start):
    with file.open("r+b") as weights:
        weights.seek(start)
        weights.write(bytes(2000))


@pytest.mark.parametrize("fetched_by", ["us", "the hub's client", "0.2.0"])
def test_weights_damaged_in_the_cache_are_refused_offline_and_replaced_online(
    hub, connect, fetched_by
):
    frontend = Pretrained(model="some/model", revision=OLD)
    if fetched_by == "the hub's client":
        for name in ("config.json", "model.safetensors"):
            hf_hub_download("some/model", name, revision=OLD)
    else:
        frontend.pinned()
    file = cached_weights(hub)
    damage(file, hub.size // 2)
    if fetched_by == "0.2.0":
        file.with_suffix(".safetensors.sha256").unlink(missing_ok=True)
    else:
        connect(free_port())
        with pytest.raises(InputError, match=r"model\.safetensors is damaged"):
            frontend.pinned()
    connect(hub.server_port)
    assert frontend.pinned().fingerprint == Pretrained(model=str(hub.folder / OLD)).recipe()[1]
    assert_is(frontend, hub.folder / OLD)
    assert hub.sent == 2 * hub.size


def test_only_the_blocks_that_are_used_and_lacking_are_fetched(hub, used, connect, caplog):
    folder = hub.folder / PINNED
    assert (
        Pretrained(last_layer=2).pinned().fingerprint == Pretrained(model=str(folder)).recipe()[1]
    )
    assert hub.sent == used(2)
    assert "Downloading 0.1 MB" in caplog.text
    connect(free_port())
    assert_is(Pretrained(last_layer=2), folder)
    with pytest.raises(InputError, match="lacks weights that are needed"):
        Pretrained(last_layer=3).pinned()
    connect(hub.server_port)
    assert_is(Pretrained(last_layer=4), folder)
    assert hub.sent == used(4)
    assert not cached_weights(hub)
    assert not cached_weights(hub, "*.part")


@pytest.mark.usefixtures("used")
def test_parts_are_not_used_unchecked(hub, connect):
    shutil.copytree(hub.folder / PINNED, hub.folder / OLD, dirs_exist_ok=True)
    frontend = Pretrained(model="some/model", revision=OLD, last_layer=2).pinned()
    cached_weights(hub, ".sha256").unlink()
    connect(free_port())
    with pytest.raises(InputError, match="lacks weights"):
        frontend.up_to(3).pinned()


def test_two_jobs_at_once_fetch_each_part_once(hub, used):
    snapshots = [find_snapshot("openai/whisper-small", None) for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda each, n: each.fetch("model.safetensors", n), snapshots, (2, 3)))
    assert_is(Pretrained(last_layer=3), hub.folder / PINNED)
    assert hub.sent == used(3)


@pytest.mark.parametrize("suffix", ["", ".sparse"])
def test_a_damaged_part_is_fetched_alone_once_it_is_used(hub, used, connect, suffix):
    if suffix:
        Pretrained().pinned()
    else:
        hf_hub_download("openai/whisper-small", "model.safetensors", revision=PINNED)
    damage(cached_weights(hub, suffix), used(4))
    assert_is(Pretrained(last_layer=4), hub.folder / PINNED)
    assert hub.sent == hub.size
    connect(free_port())
    with pytest.raises(InputError, match="is damaged"):
        Pretrained(last_layer=5).pinned()
    connect(hub.server_port)
    Pretrained(last_layer=5).pinned()
    assert hub.sent == hub.size + used(5) - used(4)
    published = (hub.folder / PINNED / "model.safetensors").read_bytes()
    assert cached_weights(hub, suffix).read_bytes() == published


def test_a_file_that_is_cut_short_is_never_made_to_look_whole(hub, used):
    hf_hub_download("openai/whisper-small", "model.safetensors", revision=PINNED)
    os.truncate(cached_weights(hub), used(3))
    assert_is(Pretrained(last_layer=2), hub.folder / PINNED)
    assert cached_weights(hub).stat().st_size == used(3)


@pytest.mark.usefixtures("used")
def test_a_mirror_that_ignores_ranges_sends_the_whole_file_once(hub, caplog):
    hub.serves_ranges = False
    for blocks in (2, 6):
        assert_is(Pretrained(last_layer=blocks), hub.folder / PINNED)
    assert hub.sent == cached_weights(hub).stat().st_size == hub.size
    assert "Downloading 0.3 MB" in caplog.text


def test_the_default_is_checked_offline_whoever_has_put_it_in_the_cache(connect, tmp_path):
    write_whisper(tmp_path / "hub cache/models--openai--whisper-small/snapshots" / PINNED)
    connect(free_port())
    with pytest.raises(InputError, match="is damaged"):
        Pretrained().pinned()


@pytest.mark.parametrize("extractor", [{"do_normalize": False}, None])
def test_a_cache_is_complete_once_it_knows_how_a_waveform_is_scaled(hub, connect, extractor):
    (hub.folder / OLD / "config.json").write_text('{"model_type": "wav2vec2"}')
    if extractor:
        (hub.folder / OLD / "preprocessor_config.json").write_text(json.dumps(extractor))
    for name in ("config.json", "model.safetensors"):
        hf_hub_download("some/model", name, revision=OLD)
    connect(free_port())
    with pytest.raises(InputError, match=r"preprocessor_config\.json"):
        checkpoint.find_blueprint("some/model", OLD)
    for port in (hub.server_port, free_port()):
        connect(port)
        assert checkpoint.find_blueprint("some/model", OLD).normalise == (extractor is None)


def test_the_hubs_settings_for_time_and_progress_bars_hold(hub, monkeypatch, capsys):
    timeouts = set()

    def note(request):
        if request.method == "HEAD":
            timeouts.add(request.extensions["timeout"]["read"])

    monkeypatch.setitem(utils.get_session().event_hooks, "request", [note])
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 77)
    monkeypatch.setattr(sys.modules[utils.tqdm.__module__], "HF_HUB_DISABLE_PROGRESS_BARS", True)
    Pretrained().pinned()
    assert (timeouts, capsys.readouterr().err) == ({77}, "")


def test_a_mirror_may_lack_a_file_but_a_failure_to_fetch_one_is_no_lack(hub):
    hub.refusals = {"preprocessor_config.json": (400, "")}
    with pytest.raises(InputError, match="cannot be fetched"):
        Pretrained().check()
    hub.refusals = {"preprocessor_config.json": (404, ""), "processor_config.json": (403, "")}
    Pretrained().check()


def test_a_gated_model_asks_for_a_token(hub):
    hub.refusals = {"config.json": (401, "GatedRepo")}
    with pytest.raises(InputError, match=r"GatedRepoError.*HF_TOKEN"):
        Pretrained(model="some/model").check()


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
