"""The tables of predictions that runs keep."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from boaw_mlops.base.spreadsheet import write_csv
from boaw_mlops.corpus.splits.folds import Fold
from boaw_mlops.corpus.utterances import Corpus, Utterance
from boaw_mlops.model.tables import one_row_each, output_columns
from boaw_mlops.training.results import Predictions, Results

_PLACE = "corpus", "file", "start", "end", "channel", "speaker"


def write_predictions(
    by_target: Mapping[str, Results], training: Corpus, folds: Sequence[Fold], folder: Path
) -> None:
    """Write who was in which fold, and every prediction that was scored."""
    speakers = np.array(training.speakers, dtype=object)
    held_out = [
        {"fold": i, "utterances": len(f.held_out), "speakers": sorted(set(speakers[f.held_out]))}
        for i, f in enumerate(folds)
    ]
    text = json.dumps(held_out, indent=1, ensure_ascii=False)
    (folder / "folds.json").write_text(text, encoding="utf-8")
    for suffix, case in {"": "test", "_cv": "cv", "_nested": "nested"}.items():
        found = {target: getattr(results, case) for target, results in by_target.items()}
        if found := {target: own for target, own in found.items() if own and own.utterances}:
            write_answers(found, folder, suffix)


def write_answers(by_target: Mapping[str, Predictions], folder: Path, suffix: str = "") -> None:
    """Write the served model's answers in the order of the manifest, and then its other columns."""
    rows = {key: u for own in by_target.values() for key, u in _keyed(own.utterances)}
    rows = dict(sorted(rows.items(), key=lambda item: item[0][:3]))
    places = pd.DataFrame(
        (u.corpus or None, u.file, u.start, u.end, u.channel, u.speaker) for u in rows.values()
    )
    places = places.set_axis(_PLACE, axis="columns").dropna(axis="columns", how="all")
    answers = _answers(by_target, {key: position for position, key in enumerate(rows)})
    others = pd.DataFrame([u.extras for u in rows.values()])
    others = others.drop(columns=list(by_target), errors="ignore")
    taken = {*_PLACE, "true", *answers.columns}
    others.columns = [f"{name} (manifest)" if name in taken else name for name in others.columns]
    write_csv(
        pd.concat([places, answers, others], axis="columns"), folder / f"predictions{suffix}.csv"
    )
    if any(own.decision.per_speaker for own in by_target.values()):
        decisions = one_row_each(answers, places["speaker"].tolist())
        write_csv(decisions, folder / f"decisions{suffix}.csv")


def _answers(
    by_target: Mapping[str, Predictions], positions: Mapping[tuple[object, ...], int]
) -> pd.DataFrame:
    """A row that was not held out for some target, for lack of its label, has gaps."""
    tables, status = [], dict[int, str]()
    for target, own in by_target.items():
        index = [positions[key] for key, _ in _keyed(own.utterances)]
        true = {"true": np.array([u.label for u in own.utterances], object)}
        table = pd.DataFrame(true | output_columns(own.task, own.outputs, own.finished), index)
        tables.append(table.add_prefix(target and f"{target}."))
        if own.answers.status is not None:
            status |= dict(zip(index, own.answers.status, strict=True))
    table = pd.concat(tables, axis="columns").sort_index()
    return table.assign(status=pd.Series(status)) if status else table


def _keyed(utterances: Sequence[Utterance]) -> Iterator[tuple[tuple[object, ...], Utterance]]:
    """Name each row in a way that all targets share. Its first three parts give the order."""
    seen = Counter[object]()
    for u in utterances:
        seen[key := (u.corpus, u.table, u.row, u.file, u.digest)] += 1
        yield (*key, seen[key]), u
