"""Answers as the tables that users get."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from boaw_mlops.base.records import Array
from boaw_mlops.learning.averaging import Units
from boaw_mlops.learning.decision import OK, Answers
from boaw_mlops.learning.tasks import Task
from boaw_mlops.model.head import Head


def answer_table(
    heads: Mapping[str, Head], answers: Mapping[str, Answers], speakers: Sequence[str] = ()
) -> pd.DataFrame:
    """Give a row for each utterance. With several heads, a column's name begins with its head's."""
    columns: dict[str, Array] = {}
    for name, head in heads.items():
        outputs = head.decision.outputs(answers[name], speakers)
        own = output_columns(head.task, outputs, head.decision.finish(outputs))
        if (scaled := answers[name].speaker_scaled) is not None:
            own["scaling"] = np.where(scaled, "speaker", "global").astype(object)
        prefix = f"{name}." if len(heads) > 1 else ""
        columns |= {prefix + key: column for key, column in own.items()}
    status = answers[name].status  # The screening is the same for all heads.
    return pd.DataFrame(columns if status is None else columns | {"status": status})


def output_columns(task: Task, outputs: Array, finished: Array) -> dict[str, Array]:
    if task.kind == "regression":
        return {"value": finished[:, 0]}
    labels = np.array([*task.classes, ""], dtype=object)[task.predicted(finished)]
    posteriors = zip(task.classes, outputs.T, strict=True)
    return {"label": labels} | {f"p_{name}": column for name, column in posteriors}


def one_row_each(table: pd.DataFrame, speakers: Sequence[str]) -> pd.DataFrame:
    """Keep one row for each speaker, of a table in which a speaker's answered rows are all alike.

    ``recordings`` counts those rows.

    >>> table = pd.DataFrame({"label": ["", "ill", "well"], "status": ["silent", "ok", "ok"]})
    >>> one_row_each(table, ["b", "b", "a"]).to_numpy().tolist()
    [['b', 1, 'ill', 'ok'], ['a', 1, 'well', 'ok']]
    """
    units, answered = Units.of(speakers), np.broadcast_to(table.get("status", OK) == OK, len(table))
    rows = units.largest(answered)
    counts = np.bincount(units.owners[answered], minlength=len(rows))
    who = pd.DataFrame({"speaker": [speakers[row] for row in rows], "recordings": counts})
    return who.join(table.iloc[rows].reset_index(drop=True))
