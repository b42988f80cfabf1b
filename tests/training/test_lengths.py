import numpy as np
import pandas as pd
import pytest

import boaw_mlops
from boaw_mlops.training.lengths import lengths_like

SPANS = np.linspace(2, 4, 40)


def lengths(spans, labels, **changes):
    table = pd.DataFrame({"span": spans, "seconds": spans + 1, "pause": spans / 10})
    settings = boaw_mlops.load_settings("quick", changes=changes)
    return lengths_like(table.assign(label=list(map(str, labels))), settings)


def test_pieces_are_like_the_class_whose_utterances_are_shortest():
    alone, mixed = lengths(SPANS, "a" * 40), lengths(np.r_[SPANS, 7 * SPANS], "a" * 40 + "b" * 40)
    assert (mixed.usual, mixed.longest) == (alone.usual, alone.longest)
    assert alone.pause < 0.5 < 2.8 < mixed.pause
    assert (alone.usual, alone.longest) == (3, 4.5)


def test_recordings_of_minutes_get_pieces_of_seconds():
    found = lengths(np.full(20, 30.0), "ab" * 10)
    assert (found.usual, found.longest, found.shortest) == (6, 12, 1)


@pytest.mark.parametrize(
    ("labels", "changes", "kept"),
    [
        (range(41), {"task": "regression"}, True),
        (np.arange(41) % 2, {"task": "regression"}, False),
        (np.arange(41) % 2, {"audio.trim": False}, True),
    ],
)
def test_the_longest_utterance_stays_whole_only_where_length_counts(labels, changes, kept):
    assert (lengths(np.r_[SPANS, 12], labels, **changes).longest > 13) == kept
