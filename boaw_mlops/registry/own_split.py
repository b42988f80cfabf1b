"""A version's own test split, found again from the predictions that its run logged.

Auditing the corpus anew would not do: an automatic split, and what counts as a copy, depend on
the release that trained the version.
"""

import csv
from dataclasses import replace
from io import StringIO
from pathlib import PurePath
from typing import NamedTuple, Self

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.workers import Workers
from boaw_mlops.corpus.loading import load_test_corpus
from boaw_mlops.corpus.utterances import Corpus, Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.registry.versions import Version
from boaw_mlops.tracking.runs import Run


class _Row(NamedTuple):
    file: str
    speaker: str
    label: str
    start: float
    end: float

    @classmethod
    def of(cls, file: str, speaker: str, label: str, *times: float | str | None) -> Self:
        # In a logged table, text that could pass for a formula has gained an apostrophe.
        start, end = (float(time or 0) for time in times)
        # A folder's files are named from where the run began, which may not be here.
        return cls(
            PurePath(file).name.lstrip("'"), speaker.lstrip("'"), label.lstrip("'"), start, end
        )


def own_test_split(version: Version, cache: Cache, workers: Workers) -> Corpus:
    """Give the rows of the test speakers. Those that the run scored are the test split."""
    paths, settings = version.data_paths, version.settings()
    path = " and ".join(map(str, paths))
    test = _logged(version, "predictions.csv")
    if not test:
        raise InputError(f"{path}, the corpus of {version.uri}, has no labelled test rows.")

    def select(utterances: list[Utterance]) -> list[Utterance]:
        rows = [_Row.of(u.file, u.speaker, u.label, u.start, u.end) for u in utterances]
        if lost := (test | _logged(version, "predictions_cv.csv")).difference(rows):
            row = min(lost)
            raise InputError(
                f"{path} has changed since {version.uri} was trained on it: it no longer has "
                f"{row.file} with the label {row.label!r} and the speaker {row.speaker!r}."
            )
        speakers = {row.speaker for row in test}
        return [
            replace(utterance, split="test" if row in test else "train")
            for utterance, row in zip(utterances, rows, strict=True)
            if row.speaker in speakers
        ]

    try:
        return load_test_corpus(
            paths, settings.data, task=settings.task, cache=cache, workers=workers, select=select
        )
    except InputError as error:
        raise InputError(
            f"Cannot read the corpus of {version.uri} as its run did.\n{error}"
        ) from None


def _logged(version: Version, name: str) -> set[_Row]:
    """Give the labelled rows of a table of predictions, which a run logs only if it has rows."""
    if not Run(version.client, version.origin.info).holds(name):
        return set()
    return {
        _Row.of(row["file"], row["speaker"], row["true"], row.get("start"), row.get("end"))
        for row in csv.DictReader(StringIO(version.artifact(name).decode(), newline=""))
        if row["true"]
    }
