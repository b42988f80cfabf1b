import pickle
import subprocess
import sys

import av
import pytest

from boaw_mlops.base.workers import Workers
from boaw_mlops.corpus.loading import measure
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError
from tests.corpus.samples import noise, write_audio


def utterance(path, **fields):
    return Utterance(file=path.name, path=path, **fields)


def test_the_digest_follows_the_samples_not_the_name_or_format(tmp_path, cache, workers):
    paths = [
        write_audio(tmp_path / "s1/001.wav", noise(1)),
        write_audio(tmp_path / "s2/001.wav", noise(2)),
        write_audio(tmp_path / "other.flac", noise(1), subtype="PCM_24"),
        write_audio(tmp_path / "fast.wav", noise(1, 0.5, 48_000), 48_000),
    ]
    first, second, copy, fast = measure([utterance(path) for path in paths], cache, workers)
    assert first.digest == copy.digest != second.digest
    assert (fast.seconds, fast.format.sample_rate) == (0.5, 48_000)


def test_a_file_overwritten_in_place_or_cut_elsewhere_is_measured_anew(tmp_path, cache, workers):
    digests = set()
    for seed, end in (1, 0.15), (2, 0.15), (2, 0.16):
        path = write_audio(tmp_path / "a.wav", noise(seed))
        digests.add(measure([utterance(path, start=0, end=end)], cache, workers)[0].digest)
    assert len(digests) == 3


def test_a_warm_cache_spares_decoding_and_a_damaged_one_does_no_harm(
    rows, load, cache, monkeypatch
):
    cold = load(rows)
    with monkeypatch.context() as patch:
        patch.setattr(av, "open", lambda *_, **__: pytest.fail("decoded again"))
        assert load(rows) == cold
    for entry in cache.root.rglob("*.npz"):
        entry.write_bytes(entry.read_bytes()[:100])
    assert load(rows) == cold


def test_tasks_can_travel_to_a_cluster(tmp_path, cache, workers):
    class Remote(Workers):
        def map(self, task, items, *progress):
            task, items = pickle.loads(pickle.dumps((task, items)))
            return pickle.loads(pickle.dumps([task(item) for item in items]))

    paths = [write_audio(tmp_path / f"{i}.wav", noise(i)) for i in range(70)]
    utterances = [utterance(path) for path in paths]
    measured = measure(utterances, cache, Remote(None, remote=True))
    assert [u.path for u in measured] == paths
    assert measured == measure(utterances, cache, workers)


def test_a_file_that_only_a_worker_lacks_is_not_skipped(tmp_path, cache):
    path = write_audio(tmp_path / "a.wav", noise(1))

    class Unmounted(Workers):
        def map(self, task, items, *progress):
            away = path.rename(tmp_path / "away")
            results = pickle.loads(pickle.dumps(list(map(task, items))))
            away.rename(path)
            return results

    with pytest.raises(InputError, match=r"worker does not see .*a\.wav"):
        measure([utterance(path)], cache, Unmounted(None, remote=True), skip_bad=True)


def test_fingerprints_are_taken_only_for_those_who_ask(tmp_path, cache, workers):
    write_audio(tmp_path / "a.wav", noise(0, 1))
    listed = [Utterance(file="a.wav", path=tmp_path / "a.wav")]
    (bare,) = measure(listed, cache, workers)
    (full,) = measure(listed, cache, workers, fingerprints=True)
    assert (bare.fingerprint, len(full.fingerprint), bare.digest) == ("", 64, full.digest)


def test_listing_and_measuring_a_clip_import_no_heavy_library(tmp_path):
    write_audio(tmp_path / "a.wav", noise(0, 1))
    code = """
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from boaw_mlops.base.cache import Cache
from boaw_mlops.base.workers import Workers
from boaw_mlops.corpus.loading import list_audio, measure
from boaw_mlops.corpus.settings import DataSettings
listed = list_audio(Path(sys.argv[1]), DataSettings())
assert measure(listed, Cache(Path(sys.argv[2])), Workers(ThreadPoolExecutor(1)))
heavy = {"scipy", "pandas", "pyarrow", "openpyxl", "yaml"} & set(sys.modules)
assert not heavy, heavy
"""
    subprocess.run([sys.executable, "-c", code, tmp_path / "a.wav", tmp_path / "cache"], check=True)
