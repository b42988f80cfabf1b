"""What `/metrics` counts. No label comes from a request, so their number is bounded."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector

from boaw_mlops.base.records import Array
from boaw_mlops.learning.decision import DECLINED, OK
from boaw_mlops.learning.tasks import Classification, Regression, Task
from boaw_mlops.serving.capacity import Bodies, WorkQueue

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 60, 300)
_TENTHS = np.arange(1, 10) / 10
_STATUSES = (OK, *DECLINED)


class Traffic:
    """The server's requests and load, since it started."""

    def __init__(self, queues: Mapping[str, WorkQueue], bodies: Bodies) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter("boaw_requests", "Requests.", ["route", "code"], registry=registry)
        self._seconds = Histogram(
            "boaw_request_seconds",
            "Time to answer.",
            ["route"],
            buckets=_SECONDS,
            registry=registry,
        )
        held = Gauge("boaw_body_bytes", "Request bodies in memory.", registry=registry)
        held.set_function(lambda: bodies.held)
        for state in ("running", "waiting"):
            gauge = Gauge(f"boaw_{state}", f"Requests {state} now.", ["lane"], registry=registry)
            for name, queue in queues.items():
                gauge.labels(name).set_function(partial(getattr, queue, state))

    def count(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)


class AnswerMetrics:
    """What one version of a model has answered. The next version starts afresh."""

    def __init__(self, task: Task, name: str, version: str) -> None:
        self.registry = registry = CollectorRegistry()
        model = Info("boaw_model", "The model that answers.", registry=registry)
        model.info({"name": name, "version": version})

        def counters(metric: str, text: str, key: str, values: Sequence[str]) -> dict[str, Counter]:
            counter = Counter(metric, text, ["version", key], registry=registry)
            return {value: counter.labels(version, value) for value in values}

        def histogram(metric: str, text: str, edges: Array) -> Histogram:
            buckets = np.unique(edges).tolist()
            made = Histogram(metric, text, ["version"], buckets=buckets, registry=registry)
            return made.labels(version)

        self._statuses = counters("boaw_answers", "Rows answered.", "status", _STATUSES)
        if isinstance(task, Classification):
            self._labels = counters("boaw_labels", "Rows with this label.", "label", task.classes)
            self._numbers = histogram("boaw_confidence", "The label's posterior.", _TENTHS)
        else:
            self._labels = {}
            self._numbers = histogram("boaw_value", "Predicted values.", _edges(task))

    def count(self, answers: Sequence[Mapping[Any, Any]]) -> None:
        for row in answers:
            status = row.get("status", OK)
            self._statuses[status].inc()
            if status == OK and self._labels:
                self._labels[row["label"]].inc()
                self._numbers.observe(row[f"p_{row['label']}"])
            elif status == OK:
                self._numbers.observe(row["value"])


def _edges(task: Regression) -> Array:
    """Give steps of half a deviation about the mean of the training labels."""
    return task.mean + task.deviation * np.arange(-2, 2.5, 0.5)
