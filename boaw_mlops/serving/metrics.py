"""What `/metrics` counts. No label comes from a request, so their number is bounded."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Info,
    Metric,
    ProcessCollector,
)

from boaw_mlops.base.records import Array
from boaw_mlops.learning.decision import DECLINED, OK
from boaw_mlops.learning.tasks import Classification, Regression, Task
from boaw_mlops.model.drift import DriftMonitor
from boaw_mlops.model.model import Model
from boaw_mlops.model.tables import column_prefixes
from boaw_mlops.serving.capacity import Bodies, WorkQueue

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 60, 300)
_TENTHS = np.arange(1, 10) / 10
_STATUSES = (OK, *DECLINED)


class Traffic:
    """The server's requests and load, since it started."""

    def __init__(
        self, queues: Mapping[str, WorkQueue], bodies: Bodies, streams: Callable[[], int]
    ) -> None:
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
        Gauge("boaw_streams", "Live streams open now.", registry=registry).set_function(streams)
        for state in ("running", "waiting"):
            gauge = Gauge(f"boaw_{state}", f"Requests {state} now.", ["lane"], registry=registry)
            for name, queue in queues.items():
                gauge.labels(name).set_function(partial(getattr, queue, state))

    def count(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)


class AnswerMetrics:
    """What one version of a model has answered. The next version starts afresh."""

    def __init__(self, model: Model, name: str, version: str) -> None:
        self.registry = registry = CollectorRegistry()
        about = Info("boaw_model", "The model that answers.", registry=registry)
        about.info({"name": name, "version": version})
        answers = Counter(
            "boaw_answers", "Rows answered.", ["version", "status"], registry=registry
        )
        self._statuses = {status: answers.labels(version, status) for status in _STATUSES}
        self._targets = [
            _TargetMetrics(model.heads[target].task, prefix, version)
            for target, prefix in column_prefixes(model.heads).items()
        ]
        registry.register(self)
        self.drift = DriftMonitor(model.reference, recent=True)
        if model.reference:
            text = "How unlike the training audio the recent audio is. Over 1 is drift."
            drift = Gauge("boaw_drift", text, ["version"], registry=registry)
            drift.labels(version).set_function(self.drift.level)

    def count(self, answers: Sequence[Mapping[Any, Any]]) -> None:
        for row in answers:
            self._statuses[status := row.get("status", OK)].inc()
            for target in self._targets if status == OK else ():
                target.count(row)

    def collect(self) -> Iterable[Metric]:
        """Join the targets' series by name. One histogram could not give each its own buckets."""
        joined: dict[str, Metric] = {}
        for own in (each for target in self._targets for each in target.registry.collect()):
            if joined.setdefault(own.name, own) is not own:
                joined[own.name].samples += own.samples
        return joined.values()


class _TargetMetrics:
    """One head's labels and posteriors, or its values. Among several, each series names it."""

    def __init__(self, task: Task, prefix: str, version: str) -> None:
        self.registry = registry = CollectorRegistry()
        self._prefix, self._labels = prefix, {}
        keys = {"version": version} | ({"target": prefix[:-1]} if prefix else {})

        def histogram(metric: str, text: str, edges: Array) -> Histogram:
            buckets = np.unique(edges).tolist()
            return Histogram(metric, text, keys, buckets=buckets, registry=registry).labels(**keys)

        if isinstance(task, Classification):
            text = "Rows with this label."
            labels = Counter("boaw_labels", text, [*keys, "label"], registry=registry)
            self._labels = {name: labels.labels(**keys, label=name) for name in task.classes}
            self._numbers = histogram("boaw_confidence", "The label's posterior.", _TENTHS)
        else:
            self._numbers = histogram("boaw_value", "Predicted values.", _edges(task))

    def count(self, row: Mapping[Any, Any]) -> None:
        if self._labels:
            self._labels[label := row[f"{self._prefix}label"]].inc()
            self._numbers.observe(row[f"{self._prefix}p_{label}"])
        else:
            self._numbers.observe(row[f"{self._prefix}value"])


def _edges(task: Regression) -> Array:
    """Give steps of half a deviation about the mean of the training labels."""
    return task.mean + task.deviation * np.arange(-2, 2.5, 0.5)
