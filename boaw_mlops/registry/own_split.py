"""A version's own test split, found again from the predictions that its run logged.

Auditing the corpus anew would not do: an automatic split, and what counts as a duplicate, depend on
the release that trained the version.
"""

import csv
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import NamedTuple, Self

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.workers import Workers
from boaw_mlops.corpus.loading import load_test_corpus
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.utterances import Corpus, Utterance, label_fields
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
            PurePath(file).name.lstrip("'"), speaker.lstrip("'"), label.replace("'", ""), start, end
        )

    @classmethod
    def as_in(cls, logged: set[Self], u: Utterance) -> Self:
        """Give the utterance as it was logged. Releases differ in a speaker's prefix."""
        texts = u.who.name, u.who.cell, u.speaker
        rows = [cls.of(u.file, text, u.label, u.start, u.end) for text in texts]
        return next((row for row in rows if row in logged), rows[-1])


def own_test_split(version: Version, data: DataSettings, cache: Cache, workers: Workers) -> Corpus:
    """Give the rows of the test speakers. Those that the run scored are the test split."""
    paths, settings = version.data_paths, version.settings()
    path = " and ".join(map(str, paths))
    test = _logged(version, "predictions.csv")
    if not test:
        raise InputError(f"{path}, the corpus of {version.uri}, has no labelled test rows.")

    def select(utterances: list[Utterance]) -> list[Utterance]:
        logged = test | _logged(version, "predictions_cv.csv")
        rows = [_Row.as_in(logged, utterance) for utterance in utterances]
        if lost := logged.difference(rows):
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
            paths, data, task=settings.task, cache=cache, workers=workers, select=select
        )
    except InputError as error:
        raise InputError(
            f"Cannot read the corpus of {version.uri} as its run did.\n{error}"
        ) from None


def logged_predictions(run: Run, name: str) -> list[dict[str, str]]:
    """Give the labelled rows of a table of predictions, which a run logs only if it has rows."""
    if not run.holds(name):
        return []
    with TemporaryDirectory() as scratch:
        path = Path(run.client.download_artifacts(run.id, name, scratch))
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = [row | {"true": _label(row)} for row in csv.DictReader(file)]
    return [row for row in rows if row["true"]]


def _label(row: Mapping[str, str]) -> str:
    """Give `Utterance.label`, which joins the labels of several targets."""
    if "true" in row:
        return row["true"]
    labels = {name: cell for name, cell in row.items() if name.endswith(".true")}
    return str(label_fields(labels)["label"])


def _logged(version: Version, name: str) -> set[_Row]:
    return {
        _Row.of(row["file"], row["speaker"], row["true"], row.get("start"), row.get("end"))
        for row in logged_predictions(Run(version.client, version.origin.info), name)
    }
