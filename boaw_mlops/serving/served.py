"""One version of a model, ready to answer over HTTP."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

import pandas as pd

from boaw_mlops.base.records import Array
from boaw_mlops.learning.decision import Decision
from boaw_mlops.model.model import REQUEST_COLUMNS, Model
from boaw_mlops.model.timeline import TimedPiece, answer_now
from boaw_mlops.serving.bodies import Names, Parsed
from boaw_mlops.serving.metrics import AnswerMetrics
from boaw_mlops.serving.requests import AudioModel, switches, with_nulls

VERSION_HEADER = "X-Model-Version"


class Service(NamedTuple):
    """What a route asks of a model."""

    names: Names
    answer: Callable[[Parsed], dict[str, Any]]


class Served:
    def __init__(self, model: Model, name: str, version: str) -> None:
        self.name, self.version = name, version
        self.headers = {"X-Model-Name": quote(name), VERSION_HEADER: version}
        self.model, self.metrics = model, AnswerMetrics(model, name, version)
        observe = self.metrics.drift.observe
        self._requests = AudioModel(model, limited=True, observe=observe).warmed_up()

    def __str__(self) -> str:
        return f"{self.name} version {self.version}"

    def describe(self) -> dict[str, Any]:
        model = self.model
        tasks = {name: _described(head.decision) for name, head in model.heads.items()}
        return {
            "name": self.name,
            "version": self.version,
            **({"targets": tasks} if len(tasks) > 1 else {"task": tasks.popitem()[1]}),
            "streams": list(model.frontends),
            "inputs": ["audio", *model.feature_columns.values()],
            "optional_inputs": list(REQUEST_COLUMNS[1:]),
            "parameters": dict.fromkeys(switches(model), False),
            "outputs": list(model.blank_table(1)),
            "licence_notes": model.licence_notes,
            **model.posterior_facts(),
        }

    def prediction(self) -> Service:
        return Service(Names(), self._predict)

    def enrolment(self) -> Service:
        names = Names(params=frozenset(), columns=Names.columns - {"profile"} | {"label"})
        return Service(names, lambda parsed: {"profile": self._requests.enrol(parsed.table)})

    def answer_live(
        self, pieces: Sequence[TimedPiece], offset: Array | None
    ) -> list[dict[str, Any]]:
        answers = answer_now(self.model, pieces, offset, self.metrics.drift.observe)
        return self._counted(with_nulls(answers.drop(columns="row")))

    def _predict(self, parsed: Parsed) -> dict[str, Any]:
        return {"predictions": self._counted(self._requests.answer(parsed.table, parsed.params))}

    def _counted(self, answers: pd.DataFrame) -> list[dict[Any, Any]]:
        self.metrics.count(rows := answers.to_dict("records"))
        return rows


def _described(decision: Decision) -> dict[str, Any]:
    inapplicable = "scale" if decision.task.kind == "classification" else "detector"
    fields = decision.model_dump(mode="json", exclude={"task", inapplicable})
    return decision.task.model_dump(mode="json") | fields
