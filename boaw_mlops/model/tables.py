"""Answers as the tables that users get."""

from collections.abc import Collection, Mapping, Sequence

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
    for name, prefix in column_prefixes(heads).items():
        head = heads[name]
        outputs = head.decision.outputs(answers[name], speakers)
        own = output_columns(head.task, outputs, head.decision.finish(outputs))
        if (scaled := answers[name].speaker_scaled) is not None:
            own["scaling"] = np.where(scaled, "speaker", "global").astype(object)
        columns |= {prefix + key: column for key, column in own.items()}
    status = answers[name].status  # The screening is the same for all heads.
    return pd.DataFrame(columns if status is None else columns | {"status": status})


def column_prefixes(targets: Collection[str]) -> dict[str, str]:
    return {name: f"{name}." if len(targets) > 1 else "" for name in targets}


def target_tables(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Give each target's answers as a model of it alone would. A sole target has no name.

    >>> table = pd.DataFrame(columns=["start", "a.label", "a.p_x.value", "b.value", "status"])
    >>> {name: list(own) for name, own in target_tables(table).items()}
    {'a': ['start', 'label', 'p_x.value', 'status'], 'b': ['start', 'value', 'status']}
    """
    if "label" in table or "value" in table:
        return {"": table}
    prefixes: tuple[str, ...] = ()
    for column in table.columns:  # A target's first column is its label or its value.
        if column.endswith((".label", ".value")) and not column.startswith(prefixes):
            prefixes += (column.rpartition(".")[0] + ".",)
    tables = {}
    for prefix in prefixes:
        own = [c for c in table.columns if c.startswith(prefix) or not c.startswith(prefixes)]
        tables[prefix[:-1]] = table[own].set_axis([c.removeprefix(prefix) for c in own], axis=1)
    return tables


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
