import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from boaw_mlops.base.records import dump, parse
from boaw_mlops.frontends import Voiceprint
from boaw_mlops.learning import speakers as module
from boaw_mlops.learning.speakers import SpeakerSpace, clustering_quality

WIDTH = 60
EMOTIONS = np.random.default_rng(0).normal(0, 4, (3, WIDTH))


def voices(count, each, seed):
    """Voiceprints that emotion moves four times as far as the speaker does."""
    random = np.random.default_rng(seed)
    speakers, labels = np.repeat(np.arange(count), each), np.arange(count * each) % 3
    prints = random.normal(size=(count, WIDTH))[speakers] + EMOTIONS[labels]
    prints += random.normal(0, 0.7, prints.shape)
    return prints.astype(np.float32), speakers.astype(str).tolist(), labels.astype(str).tolist()


@pytest.fixture(scope="module")
def space():
    return SpeakerSpace.fit(*voices(40, 12, seed=1))


@pytest.mark.parametrize("count", [1, 2, 3])
def test_clusters_follow_speakers_although_emotion_varies_more(space, count):
    prints, speakers, _ = voices(count, 30, seed=2)
    assert adjusted_rand_score(speakers, space.cluster(prints)) == 1


def test_many_speakers_are_merged_and_never_split(space):
    prints, speakers, _ = voices(20, 9, seed=3)
    found = space.cluster(prints)
    assert len(set(zip(speakers, found, strict=True))) == 20
    assert 5 <= len(set(found)) <= 20


def test_rows_beyond_the_linked_ones_join_their_speaker(space, monkeypatch):
    monkeypatch.setattr(module, "_MOST_LINKED", 100)
    prints, speakers, _ = voices(3, 2000, seed=2)
    assert adjusted_rand_score(speakers, space.cluster(prints)) == 1


@given(st.permutations(range(24)))
def test_row_order_changes_nothing(space, order):
    prints = voices(6, 4, seed=4)[0]
    np.testing.assert_array_equal(space.cluster(prints[order]), space.cluster(prints)[order])


def test_tiny_and_degenerate_batches(space):
    one = voices(1, 1, seed=5)[0]
    assert space.cluster(one[:0]).tolist() == []
    assert space.cluster(one).tolist() == [0]
    assert space.cluster(np.vstack([one, one])).tolist() == [0, 0]
    assert sorted(space.cluster(np.vstack([one, 2 * space.centre - one]))) == [0, 1]
    assert space.cluster(np.vstack([one, space.centre])).shape == (2,)


def test_speakers_with_one_utterance_each_still_give_a_space():
    assert np.isfinite(SpeakerSpace.fit(*voices(5, 1, seed=6)).whitening).all()


def test_a_stored_space_clusters_alike(space):
    prints = voices(4, 6, seed=7)[0]
    stored = parse(SpeakerSpace, *dump(space))
    np.testing.assert_array_equal(stored.cluster(prints), space.cluster(prints))


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 4)), min_size=1))
def test_the_rand_index_equals_scikit_learns(pairs):
    true, found = zip(*pairs, strict=True)
    quality = clustering_quality(true, np.array(found))
    assert quality["adjusted_rand_index"] == pytest.approx(adjusted_rand_score(true, found))


def test_purity_counts_each_clusters_commonest_speaker():
    quality = clustering_quality([*"aabbbc"], [*"000111"])
    assert (quality["purity"], quality["speakers_true"], quality["speakers_found"]) == (4 / 6, 3, 2)


@pytest.mark.slow
def test_real_clusters_follow_speakers_and_not_emotions(corpora):
    import pandas as pd

    from boaw_mlops.corpus.audio import decode

    rows = pd.read_csv(corpora / "nemo/manifest.csv", dtype=str).query("split == 'train'")[::3]
    prints = np.vstack([Voiceprint().extract(decode(corpora / "nemo" / f)) for f in rows.file])
    scores = []
    for pair in rows.speaker.unique().to_numpy().reshape(3, 2):
        held = rows.speaker.isin(pair).to_numpy()
        known = rows[~held]
        space = SpeakerSpace.fit(prints[~held], list(known.speaker), list(known.label))
        found = space.cluster(prints[held])
        scores.append([adjusted_rand_score(rows[held][by], found) for by in ("speaker", "label")])
    with_speakers, with_emotions = np.mean(scores, axis=0)
    assert with_speakers > 0.1  # Well below 1, because the method prefers to merge.
    assert with_emotions < 0.05
