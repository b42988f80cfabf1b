"""Drift, on made-up vectors and through the commands."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boaw_mlops
from boaw_mlops.corpus.audio import decode, to_wav
from boaw_mlops.model.drift import DriftMonitor, Reference, Spread, shift
from boaw_mlops.poolers import Summary
from boaw_mlops.serving.served import Served
from tests.serving.client import serving_in_thread

CENTRES = 3 * np.random.default_rng(0).normal(size=(4, 300))
CENTRES[:, 100:] = 0


def vectors(seed, count, classes=range(4)):
    rng = np.random.default_rng(seed)
    return CENTRES[rng.choice(classes, count)] + rng.normal(size=(count, 300))


SPREAD = Spread.fit(vectors(1, 200))


def level(*batches, recent=True):
    reference = Reference(stream="", pooler=Summary(row=0), spread=SPREAD, limit=0.1)
    monitor = DriftMonitor(reference, recent=recent)
    for batch in batches:
        monitor.observe(SPREAD.residuals(batch))
    return monitor.level()


@given(st.integers(0, 999), st.integers(2, 9))
def test_the_shift_is_the_mean_product_of_pairs(seed, count):
    rows = vectors(seed, count)
    pairs = [np.mean(a * b) for a, b in itertools.combinations(rows, 2)]
    assert shift(rows) == pytest.approx(np.mean(pairs))


def test_another_mix_of_classes_is_no_drift_but_a_smaller_common_shift_is():
    one_class, moved = vectors(2, 100, [0]), vectors(2, 100) + 0.5
    assert shift((one_class - SPREAD.mean) / SPREAD.deviation) > 0.15
    assert level(one_class) < 0.2
    assert level(moved) > 1


def test_a_few_pieces_are_no_drift_however_often_they_come():
    odd = vectors(2, 19) + 2
    assert level(odd, odd[3:], *odd[:, None]) == 0


def test_a_server_forgets_and_a_batch_counts_all_alike():
    odd, usual = vectors(2, 1500) + 1, vectors(3, 100)
    assert level(odd, usual) < 0.2
    assert level(odd, usual, recent=False) == pytest.approx(level(usual, odd, recent=False))
    assert level(odd, usual, recent=False) > 1


@pytest.fixture(scope="module")
def clips(manifest):
    """Known clips, and the same through a filter that leaves little but their high frequencies."""
    known = [decode(file) for file in sorted(manifest.parent.glob("audio/s[5-7]_*"))]
    return {False: list(map(to_wav, known)), True: [to_wav(np.diff(x, 3)) for x in known]}


@pytest.mark.usefixtures("workspace")
@pytest.mark.parametrize("timeline", [False, True])
def test_predict_warns_also_when_it_repeats_itself(finished, clips, timeline, caplog):
    model = boaw_mlops.load_model(finished.model)
    for drifted in False, True, True:
        caplog.clear()
        boaw_mlops.predict(model, clips[drifted], timeline=timeline)
        assert caplog.text.count("drift") == drifted


def test_the_servers_gauge_rises(finished, clips):
    for drifted, audio in clips.items():
        with serving_in_thread(Served(boaw_mlops.load_model(finished.model), "m", "1")) as client:
            client.predict(audio)
            assert int(client.metric("boaw_drift") > 1) == drifted
