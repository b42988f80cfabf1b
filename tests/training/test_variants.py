from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boaw_mlops.corpus.utterances import Corpus, Utterance
from boaw_mlops.training.variants import Variants
from boaw_mlops.waveform.degradations import Copy

COPIES = [Copy(number=1), Copy(number=2)]


def corpus(labels, seconds=3):
    rows = (Utterance(file="", path=Path(), label=label, seconds=seconds) for label in labels)
    return Corpus(Path(), tuple(rows))


@given(st.integers(300, 3000), st.integers(0, 99))
def test_copies_keep_to_their_minutes_and_to_the_shares_of_the_classes(size, seed):
    labels = np.random.default_rng(seed).choice(list("abc"), size, p=[0.8, 0.15, 0.05]).tolist()
    variants = Variants.of(corpus(labels), COPIES, minutes=6)
    first, second = (variants.parts[number][0] for number in (1, 2))
    assert len(first) + len(second) == pytest.approx(120, abs=2)
    assert not set(first) & set(second)
    copied = Counter(labels[row] for row in [*first, *second])
    for label, count in Counter(labels).items():
        assert copied[label] == pytest.approx(120 * count / size, abs=2)


@pytest.mark.parametrize(
    ("size", "seconds", "minutes", "expected"),
    [(50, 3, 6, 50), (500, 3, 0, 500), (48, 600, 6, 12), (5, 600, 6, 5)],
    ids=["small corpus", "no limit", "long recordings", "few long recordings"],
)
def test_how_many_utterances_get_each_copy(size, seconds, minutes, expected):
    variants = Variants.of(corpus(["ab"[row % 2] for row in range(size)], seconds), COPIES, minutes)
    assert Counter(variants.numbers.tolist()) == {0: size, 1: expected, 2: expected}
