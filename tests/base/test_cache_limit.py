import os
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import boaw_mlops
from boaw_mlops.base.cache import Cache
from boaw_mlops.base.cache_limit import using_cache
from boaw_mlops.base.records import Values
from boaw_mlops.corpus import loading
from boaw_mlops.corpus.loading import list_audio
from boaw_mlops.corpus.measuring import measure_all
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.errors import InputError

ENTRY = Values(values=np.zeros(100_000, np.uint8))
COMMAND = """
from boaw_mlops.base.cache_limit import using_cache
with using_cache():
    print(flush=True)
    input()
"""


@pytest.fixture(autouse=True)
def room_for_four(cache, monkeypatch):
    monkeypatch.setenv("BOAW_CACHE_DIR", str(cache.root))
    monkeypatch.setenv("BOAW_CACHE_GB", "0.00048")


@pytest.fixture
def scans(monkeypatch):
    seen, files = [], Cache.files
    monkeypatch.setattr(Cache, "files", lambda cache: seen.append(cache) or files(cache))
    return seen


def store(cache, keys, *, long_ago=False):
    for order, key in enumerate(keys):
        cache.put("s", key, ENTRY)
        if long_ago:
            os.utime(cache.path("s", key), (order, order))


def kept(cache):
    return "".join(sorted(file.stem for file in cache.entries.glob("s/*")))


def finish_a_command():
    with using_cache():
        pass


def test_what_was_used_longest_ago_goes_first(cache):
    store(cache, "abcd", long_ago=True)
    (own := cache.root / "thesis.tex").write_bytes(bytes(10**6))
    with using_cache():
        cache.get("s", "a", Values)
        store(cache, "ef")
    assert kept(cache) == "adef"
    assert own.exists()


def test_the_files_are_listed_only_once_they_may_be_too_many(cache, scans, monkeypatch):
    for key in "abcd":
        with using_cache():
            store(cache, key, long_ago=True)
    assert len(scans) == 1
    with using_cache():
        store(cache, "e")
    finish_a_command()
    assert (len(scans), len(kept(cache))) == (2, 4)
    monkeypatch.setenv("BOAW_CACHE_GB", "0.00015")
    finish_a_command()
    assert kept(cache) == "e"


def test_another_process_keeps_what_it_uses_until_it_dies(cache, scans):
    store(cache, "abc", long_ago=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", COMMAND], **pipes) as other:
        other.stdout.readline()
        time.sleep(0.05)  # File times advance in steps of some milliseconds.
        cache.get("s", "a", Values)  # As one of its workers would.
        store(cache, "defgh")
        finish_a_command()
        finish_a_command()
        assert (kept(cache), len(scans)) == ("abcdefgh", 0)
        other.kill()
    finish_a_command()
    assert len(kept(cache)) == 4
    assert {file.name for file in cache.root.glob("boaw-commands/*")} <= {"trimming.lock"}


def test_a_command_that_ends_first_spares_what_a_later_one_uses(cache):
    store(cache, "abc", long_ago=True)
    earlier = using_cache()
    earlier.__enter__()
    with using_cache():
        cache.get("s", "a", Values)
        store(cache, "defgh")
        earlier.__exit__(None, None, None)
        assert kept(cache) == "adefgh"
    assert len(kept(cache)) == 4


def test_a_command_that_fails_keeps_its_work(cache):
    with suppress(KeyboardInterrupt), using_cache():
        store(cache, "abcdef")
        raise KeyboardInterrupt
    assert kept(cache) == "abcdef"


@pytest.mark.parametrize("limit", ["10 GB", "-1", "nan"])
def test_a_limit_that_is_no_size_is_refused(monkeypatch, limit):
    monkeypatch.setenv("BOAW_CACHE_GB", limit)
    with pytest.raises(InputError, match=f"BOAW_CACHE_GB is '{limit}'"):
        finish_a_command()


def test_audio_within_a_table_counts_and_stays_while_it_is_needed(
    cache, manifest, tmp_path, monkeypatch
):
    rows, table = pd.read_csv(manifest), tmp_path / "corpus.parquet"
    audio = [(manifest.parent / file).read_bytes() for file in rows.pop("file")]
    rows.assign(audio=audio).to_parquet(table)
    store(cache, "a")
    finish_a_command()
    with using_cache():
        unpacked = [utterance.path for utterance in list_audio(table, DataSettings())]
    assert sum(path.stat().st_size for path in unpacked if path.exists()) < 480_000
    for path in [utterance.path for utterance in list_audio(table, DataSettings())]:
        os.utime(path, (0, 0))

    def meanwhile_another_command_ends(*arguments):
        finish_a_command()
        return measure_all(*arguments)

    monkeypatch.setattr(loading, "measure_all", meanwhile_another_command_ends)
    assert len(boaw_mlops.check(table)) == len(audio)
    assert not all(path.exists() for path in unpacked)
