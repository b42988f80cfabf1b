"""Whatever happens to the cache, and whenever, a search gives the undisturbed result."""

import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.records import digest
from boaw_mlops.corpus.loading import list_audio, measure
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.splits.folds import Fold
from boaw_mlops.errors import BoawError
from boaw_mlops.frontends import Mfcc, frames
from boaw_mlops.frontends.extraction import extract
from boaw_mlops.learning.tasks import Classification
from boaw_mlops.poolers import BoawStream
from boaw_mlops.training.crossval import StreamEvaluator
from boaw_mlops.training.problem import Problem, Rows

SECTIONS = ["audio", "frames", "scores", "members"]
ROWS = np.arange(8)
FOLDS = [Fold(ROWS[:4], ROWS[4:]), Fold(ROWS[4:], ROWS[:4])]
PROBLEM = Problem(Classification(classes=("a", "b")), ROWS % 2, Rows.of(list("xxxxyyyy")), FOLDS, 0)


def zero_a_part(paths):
    for path in paths:
        with path.open("r+b") as file:
            file.write(bytes(file.seek(path.stat().st_size * 2 // 3) // 4))


def swap(paths):
    contents = [path.read_bytes() for path in paths]
    for path, content in zip(paths, contents[1:] + contents[:1], strict=True):
        path.write_bytes(content)


def truncate(paths):
    for path in paths:
        os.truncate(path, 200)


def delete(paths):
    for path in paths:
        path.unlink()


def entries(cache, section="*"):
    return sorted(cache.root.glob(f"*/{section}/*"), key=lambda path: path.stat().st_size)


@pytest.fixture(scope="module")
def features(manifest, workers):
    def features(cache, *, remote=False):
        utterances = measure(list_audio(manifest, DataSettings())[:8], cache, workers)
        frontends = [Mfcc(), Mfcc(coefficients=5)]
        return extract(utterances, frontends, cache, replace(workers, remote=remote)).files[0]

    return features


@pytest.fixture(scope="module")
def search(features, workers):
    def search(cache, meanwhile=lambda: None):
        file = features(cache)
        opened = file.open()
        meanwhile()
        stream, points = BoawStream(N=16, C=0.1, members=2), [{"N": 16, "C": 0.1}]
        evaluator = StreamEvaluator("boaw", stream, file, PROBLEM, cache, workers)
        (members,) = evaluator.refit(points, held_out := evaluator.held_out(points, 2))
        return digest(opened.values, opened.offsets, held_out, members)

    return search


@pytest.fixture(scope="module")
def undisturbed(search, tmp_path_factory):
    cache = Cache(tmp_path_factory.mktemp("undisturbed"))
    return cache.root, search(cache)


@pytest.mark.parametrize("damage", [zero_a_part, swap])
@pytest.mark.parametrize("section", SECTIONS)
def test_damaged_entries_change_nothing(search, undisturbed, cache, section, damage):
    shutil.copytree(undisturbed[0], cache.root)
    assert len(entries(cache, section)) > 1
    damage(entries(cache, section))
    for later in SECTIONS[SECTIONS.index(section) + 1 :]:
        delete(entries(cache, later))
    assert search(cache) == undisturbed[1]


@pytest.mark.parametrize("damage", [zero_a_part, delete, truncate])
@pytest.mark.parametrize("in_memory", [0, 2**26], ids=["mapped", "in memory"])
@pytest.mark.parametrize("warm", [False, True], ids=["cold", "warm"])
def test_damage_during_a_search_changes_nothing(
    search, features, undisturbed, cache, monkeypatch, damage, in_memory, warm
):
    monkeypatch.setattr(frames, "IN_MEMORY", in_memory, raising=False)
    if warm:
        features(cache)
    assert search(cache, lambda: damage(entries(cache))) == undisturbed[1]
    assert search(cache) == undisturbed[1]
    assert [path.name for path in cache.root.iterdir()] == ["boaw-entries"]


def test_clearing_again_and_again_disturbs_neither_side(search, undisturbed, cache):
    with ThreadPoolExecutor(1) as other:
        result = other.submit(search, cache)
        while not result.done():
            cache.usage()
            cache.clear()
    assert result.result() == undisturbed[1]


@pytest.mark.parametrize("in_memory", [0, 2**26], ids=["mapped", "in memory"])
def test_a_cache_that_cannot_be_written_changes_nothing(
    search, undisturbed, monkeypatch, in_memory
):
    monkeypatch.setattr(frames, "IN_MEMORY", in_memory, raising=False)
    assert search(Cache(Path(os.devnull, "cache"))) == undisturbed[1]


def test_a_clusters_worker_refuses_damaged_frames_and_keeps_good_ones(features, cache):
    file = features(cache, remote=True)
    expected, sent = file.open().values, pickle.dumps(file)
    zero_a_part(entries(cache, "packed"))
    with pytest.raises(BoawError, match=r"packed.*damaged"):
        pickle.loads(sent).open()
    features(cache, remote=True)
    pickle.loads(sent).open()
    truncate(entries(cache))
    np.testing.assert_array_equal(pickle.loads(sent).open().values, expected)
