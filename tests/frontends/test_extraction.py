import errno
import os
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.workers import Workers
from boaw_mlops.corpus.audio import decode, to_wav
from boaw_mlops.corpus.findings import Findings
from boaw_mlops.corpus.measuring import measure_all
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.frontends import Functionals, Mfcc, extraction, frames, spectra
from boaw_mlops.frontends.extraction import extract
from boaw_mlops.waveform.cuts import Lengths
from tests.frontends.signals import noise


@pytest.fixture
def record(tmp_path, cache, workers):
    def write(name, seed, seconds=0.3, segments=((None, None),)):
        path = tmp_path / "audio" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(to_wav(noise(seconds, seed)))
        utterances = [Utterance(file=name, path=path, start=a, end=b) for a, b in segments]
        return measure_all(utterances, cache, workers, Findings())

    return write


@pytest.fixture
def utterances(record):
    return [u for seed in range(4) for u in record(f"s{seed}/001.wav", seed, 0.2 + seed / 10)]


@pytest.fixture
def decoded(monkeypatch):
    """The files that extraction has read, in order."""
    files, read = [], extraction.read_recording

    def spy(utterances):
        files.append(utterances[0].file)
        return read(utterances)

    monkeypatch.setattr(extraction, "read_recording", spy)
    return files


def assert_right(file, frontend, utterances):
    for rows, utterance in zip(file.open(), utterances, strict=True):
        start, end = (t and round(t * 16000) for t in (utterance.start, utterance.end))
        np.testing.assert_array_equal(rows, frontend.extract(decode(utterance.path)[start:end]))


def section(cache, name):
    return cache.path(name, "any").parent


def test_each_recording_is_decoded_once_for_all_front_ends(
    utterances, record, decoded, cache, workers
):
    late, early = record("long.wav", 9, 1, [(0.5, 1), (0, 0.4)])
    wanted = [late, *reversed(utterances), early, replace(utterances[0], row=9)]
    frontends = [Mfcc(), Functionals(), Mfcc()]
    for file, frontend in zip(
        extract(wanted, frontends, cache, workers).files, frontends, strict=True
    ):
        assert_right(file, frontend, wanted)
        assert not file.open().values.flags.writeable
    assert sorted(decoded) == sorted({u.file for u in wanted})


def test_warm_runs_and_subsets_decode_nothing(utterances, decoded, cache, workers):
    (cold,), _ = extract(utterances, [Mfcc()], cache, workers)
    written = {path: path.stat().st_ino for path in cache.root.glob("*/*/*")}
    assert len(written.keys() - set(section(cache, "audio").iterdir())) == len(utterances)
    decoded.clear()
    assert extract(utterances, [Mfcc()], cache, workers).files == [cold]
    assert {path: path.stat().st_ino for path in cache.root.glob("*/*/*")} == written
    (subset,), _ = extract(utterances[::-2], [Mfcc()], cache, workers)
    assert_right(subset, Mfcc(), utterances[::-2])
    assert not decoded


def test_a_file_overwritten_in_place_is_extracted_again(record, cache, workers):
    for seed in (1, 2):
        utterances = record("a.wav", seed)
        assert_right(*extract(utterances, [Mfcc()], cache, workers).files, Mfcc(), utterances)


def test_a_file_overwritten_during_a_run_cannot_poison_the_cache(record, cache, workers):
    before = record("a.wav", 1)
    record("a.wav", 2)
    with pytest.raises(InputError, match=r"a\.wav has changed"):
        extract(before, [Mfcc()], cache, workers)
    record("a.wav", 1)
    assert_right(*extract(before, [Mfcc()], cache, workers).files, Mfcc(), before)


def test_each_front_end_keeps_its_own_rows(utterances, decoded, cache, workers):
    for frontend in 2 * [Mfcc(), Mfcc(coefficients=5)]:
        assert_right(*extract(utterances, [frontend], cache, workers).files, frontend, utterances)
    assert len(decoded) == 2 * len(utterances)


def test_front_ends_that_share_spectra_agree_with_themselves_alone(
    record, cache, workers, monkeypatch
):
    monkeypatch.setattr(spectra, "BLOCK", 3)  # So that only the first blocks are kept.
    utterances, frontends = record("a.wav", 1), [Mfcc(), Functionals()]
    for file, frontend in zip(
        extract(utterances, frontends, cache, workers).files, frontends, strict=True
    ):
        assert_right(file, frontend, utterances)


def test_memory_holds_a_few_tasks_even_of_one_recording_and_without_a_cache(
    record, workers, monkeypatch
):
    class Wide(Mfcc):
        def extract_from(self, analysis):
            return np.full((256, 256), analysis.samples[0], np.float32)

    utterances = record("long.wav", 1, 20, [(n / 10, n / 10 + 0.1) for n in range(199)])
    monkeypatch.setattr(extraction, "MOST_SECONDS", 0.5)
    monkeypatch.setattr(frames, "IN_MEMORY", 1000)
    tracemalloc.start()
    (file,), _ = extract(utterances, [Wide()], Cache(Path(os.devnull)), workers)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < file.open().values.nbytes / 2
    assert [rows[-1, -1] for rows in file.open()] == noise(20, 1)[:-1600:1600].tolist()


@pytest.mark.parametrize("kept", [0, 0.05, 0.5])
def test_damaged_files_are_recomputed(utterances, decoded, cache, workers, kept):
    extract(utterances, [Mfcc()], cache, workers)
    path = min(section(cache, "frames").iterdir())
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    decoded.clear()
    assert_right(*extract(utterances, [Mfcc()], cache, workers).files, Mfcc(), utterances)
    assert len(decoded) == 1


def test_after_a_full_disk_extraction_resumes(utterances, decoded, cache, workers, monkeypatch):
    def save_two(partial, path):
        if len(decoded) > 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        rename(partial, path)

    rename = Path.replace
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", save_two)
        with pytest.raises(OSError, match="No space"):
            extract(utterances, [Mfcc()], cache, workers)
    assert [path.suffix for path in section(cache, "frames").iterdir()] == [""] * 2
    decoded.clear()
    assert_right(*extract(utterances, [Mfcc()], cache, workers).files, Mfcc(), utterances)
    assert decoded == [u.file for u in utterances[2:]]


def test_runs_at_once_agree(utterances, cache, workers):
    with ThreadPoolExecutor(4) as runs:
        for (file,), _ in runs.map(
            lambda _: extract(utterances, [Mfcc()], cache, workers), range(4)
        ):
            assert_right(file, Mfcc(), utterances)


def test_tasks_can_be_sent_to_a_cluster(utterances, cache, workers, monkeypatch):
    class Remote(Workers):
        def stream(self, *arguments):
            return super().stream(*pickle.loads(pickle.dumps(arguments)))

    monkeypatch.setattr(extraction, "CHUNK_SECONDS", 0.6)
    (file,), _ = extract(utterances, [Mfcc()], cache, Remote(workers.executor, remote=True))
    sent = pickle.dumps(file)
    assert len(sent) < file.open().values.nbytes / 10
    assert_right(pickle.loads(sent), Mfcc(), utterances)
    for entry in section(cache, "frames").iterdir():  # The cache's limit drops these first.
        entry.unlink()
    (again,), _ = extract(utterances, [Mfcc()], cache, Workers(None, remote=True))
    assert_right(again, Mfcc(), utterances)


def test_other_lengths_cost_only_the_pieces_that_they_change(record, cache, workers, monkeypatch):
    utterances, heard = record("a.wav", 0, 0.5) + record("b.wav", 1, 3), []
    original = Mfcc.extract_from
    monkeypatch.setattr(Mfcc, "extract_from", lambda f, x: heard.append(x) or original(f, x))
    for usual, owners, n_new in [(3, [0, 1], 2), (1, [0, 1, 1, 1], 3), (3, [0, 1], 0)]:
        heard.clear()
        lengths = Lengths(usual=usual, longest=usual)
        (file,), pieces = extract(utterances, [Mfcc()], cache, workers, lengths=lengths)
        assert (pieces.owners.tolist(), len(file.open()), len(heard)) == (
            owners,
            len(owners),
            n_new,
        )
        assert pieces.seconds.sum() == 3.5
