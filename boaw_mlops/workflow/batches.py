"""A long list of audio in parts, each of which is answered and written before the next."""

import logging
import os
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.learning.decision import OK
from boaw_mlops.model.model import Model

log = logging.getLogger(__name__)

SKIPPED = "skipped"
"""The status of a row whose audio is missing or unusable."""
FIRST_SECONDS, MOST_SECONDS = 120, 7680
"""Batches double in size, so that the first rows come soon and later ones keep all cores busy."""
_BYTES_PER_SECOND = 32_000


def batches(model: Model, rows: Sequence[Utterance], *, cluster_speakers: bool) -> Iterator[range]:
    """Divide the rows in order, but no recording, and no rows that shape each other's answers.

    A table of the user's features is matched against all rows at once.
    """
    whole = ["all"] if cluster_speakers or model.feature_tables else []
    groups: list[list[Hashable]] = [
        [*whole, row.path, *([row.speaker] if model.uses_speakers and row.speaker else [])]
        for row in rows
    ]
    last = {group: number for number, own in enumerate(groups) for group in own}
    first, reach, seconds, size = 0, 0, 0.0, FIRST_SECONDS
    for number, row in enumerate(rows[:-1]):
        reach = max(reach, *(last[group] for group in groups[number]))
        seconds += _seconds(row)
        if reach == number and seconds >= size:
            yield range(first, number + 1)
            log.info("Done with %d of %d inputs", number + 1, len(rows))
            first, seconds, size = number + 1, 0.0, min(2 * size, MOST_SECONDS)
    yield range(first, len(rows))


def _seconds(row: Utterance) -> float:
    """A timeline's audio has not been measured, so its length is estimated."""
    if row.seconds or row.end:
        return row.seconds or (row.end or 0) - (row.start or 0)
    with suppress(OSError, ValueError):
        return os.path.getsize(row.path) / _BYTES_PER_SECOND  # noqa: PTH202
    return 0.0


def with_skipped(model: Model, answers: pd.DataFrame, skipped: Sequence[int]) -> pd.DataFrame:
    """Add a row without an answer for each of these. The column ``row`` gives the order."""
    gaps = model.blank_table(len(skipped)).assign(row=np.array(skipped, int), status=SKIPPED)
    if "status" not in answers:
        answers = answers.assign(status=OK)
    table = pd.concat([answers, gaps]) if skipped else answers
    return table.sort_values("row", kind="stable", ignore_index=True)
