import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from boaw_mlops.base.records import digest
from boaw_mlops.errors import BoawError, InputError
from boaw_mlops.frontends import Mfcc
from boaw_mlops.poolers import BoawStream, CodebookSet
from boaw_mlops.poolers.openxbow import read_codebook
from tests.poolers.fittings import fit, random_frames

LENDER = random_frames(seed=7)


def learn(**settings):
    stream = BoawStream(**{"N": (16, 32), "members": 2} | settings)
    return stream.learn_codebooks(LENDER, seed=3, seconds=3.67)


@pytest.mark.parametrize("method", ["random", "kmeans++", "kmeans"])
def test_a_borrower_encodes_as_the_lender_would(method, tmp_path, cache):
    learn(codebook=method, frame_scaling="minmax").save(tmp_path)
    codebooks = CodebookSet.load(tmp_path)
    cache.put("codebooks", "key", codebooks)
    borrower = BoawStream(N=(16, 32), a=2, members=2).borrowing(codebooks, "key")
    lender = BoawStream(N=(16, 32), a=2, codebook=method, frame_scaling="minmax")
    assert borrower.space() == lender.space()

    frames = random_frames(lengths=(5, 4))
    assert borrower.largest_size(frames, np.arange(2)) is None
    for size, pooler, _ in fit(lender, LENDER, seed=3, member=1):
        (borrowed,) = fit(borrower, frames, sizes=[size], member=1, cache=cache)
        assert digest(borrowed.pooler) == digest(pooler)
        assert_array_equal(borrowed.vectors, pooler.pool(frames))


def test_each_seed_is_also_saved_for_openxbow(tmp_path):
    codebooks = learn()
    codebooks.save(tmp_path)
    for member, (vocabulary,) in enumerate(codebooks.seeds):
        exported = read_codebook(tmp_path / "openxbow" / f"seed-{member}-N32.codebook")
        assert_array_equal([part.words for part in exported.parts], vocabulary.codebooks)


@pytest.mark.parametrize(("method", "sizes"), [("random", (16, 24, 32)), ("kmeans", (16, 32))])
def test_sizes_that_the_set_lacks_are_dropped(method, sizes):
    stream = BoawStream(N=(16, 24, 32, 64), members=2).borrowing(learn(codebook=method), "key")
    assert stream.space()["N"] == sizes
    assert stream.search_members == 2


def test_borrowed_words_serve_every_fold_unless_idf_is_learnt():
    assert BoawStream(N=16, members=2).borrowing(learn(), "key").shared
    assert not BoawStream(N=16, members=2, idf=[False, True]).borrowing(learn(), "key").shared


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"frontend": Mfcc(coefficients=19)}, "coefficients=12.*coefficients=19"),
        ({"frame_scaling": "raw"}, "frame_scaling = standard, but the stream asks for raw"),
        ({"members": 3}, "have 2 seeds, but the stream has 3"),
        ({"N": 64}, r"supply none of N = \[64\]"),
    ],
)
def test_a_set_that_does_not_suit_the_stream_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        BoawStream(**{"N": 16, "members": 2} | settings).borrowing(learn(), "key")


def test_a_set_from_another_revision_of_the_front_end_is_refused():
    outdated = learn().model_copy(update={"frontend_revision": 0})
    with pytest.raises(InputError, match="revision 0"):
        BoawStream(N=16, members=2).borrowing(outdated, "key")


def test_a_set_lost_from_the_cache_is_named(cache):
    with pytest.raises(BoawError, match="lost are not in the cache"):
        fit(BoawStream(N=16, borrowed="lost"), LENDER, cache=cache)


def test_learning_keeps_the_sizes_that_the_audio_can_supply():
    assert learn(N=(16, 512, 4096)).sizes == [512]
    with pytest.raises(InputError, match=f"at most {2 * len(LENDER.values)}"):
        learn(N=4096)


def test_learning_needs_one_method():
    with pytest.raises(InputError, match="one value of codebook"):
        learn(codebook=["random", "kmeans"])


def test_a_newer_format_is_refused_before_it_is_parsed(tmp_path):
    (tmp_path / "codebooks.json").write_text(json.dumps({"format_version": 2, "new": "field"}))
    with pytest.raises(InputError, match=r"format 2.*Upgrade"):
        CodebookSet.load(tmp_path)


@pytest.mark.parametrize("name", ["codebooks.json", "codebooks.npz"])
def test_a_damaged_or_missing_file_is_refused(name, tmp_path):
    learn().save(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:200])
    with pytest.raises(InputError, match="whole set"):
        CodebookSet.load(tmp_path)
    (tmp_path / name).unlink()
    with pytest.raises(InputError, match=name):
        CodebookSet.load(tmp_path)
