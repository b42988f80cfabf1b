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
def test_copies_keep_to_their_minutes_whatever_the_labels(size, seed):
    labels = np.random.default_rng(seed).choice(list("abc"), size).tolist()
    variants, other = (Variants.of(corpus(x), COPIES, minutes=6) for x in (labels, labels[::-1]))
    first, second = (variants.parts[number][0] for number in (1, 2))
    assert len(first) == len(second) == 60
    assert variants.has_sampled_copies
    assert not set(first) & set(second)
    np.testing.assert_array_equal(first, other.parts[1][0])


@pytest.mark.parametrize(
    ("size", "seconds", "minutes", "expected"),
    [(50, 3, 6, 50), (500, 3, 0, 500), (48, 600, 6, 12), (5, 600, 6, 5)],
    ids=["small corpus", "no limit", "long recordings", "few long recordings"],
)
def test_how_many_utterances_get_each_copy(size, seconds, minutes, expected):
    variants = Variants.of(corpus(["ab"[row % 2] for row in range(size)], seconds), COPIES, minutes)
    assert Counter(variants.numbers.tolist()) == {0: size, 1: expected, 2: expected}
