"""What a clinical paper reports of a detector: AUC, sensitivity and specificity."""

from collections.abc import Sequence

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.learning.detection import auc
from boaw_mlops.learning.intervals import auc_interval, interval_ends, share_interval
from boaw_mlops.learning.tasks import Classification, Task


def detection_measures(
    task: Task, targets: Array, outputs: Array | None, finished: Array, speakers: Sequence[str]
) -> dict[str, float]:
    """Measure decisions, with intervals as ``auc_low`` and so on. Nothing without a detector."""
    if outputs is None or not (isinstance(task, Classification) and task.detector):
        return {}
    positive = task.classes.index(task.detector.positive)
    present, right = targets == positive, task.answers(finished) == targets
    measures: dict[str, float] = {}

    def n_speakers(rows: Array) -> int:
        return len(set(np.asarray(speakers)[rows]))

    if 0 < present.sum() < len(present):
        evidence = outputs[:, positive]
        area = auc(present, evidence)
        interval = auc_interval(present, evidence, speakers) if all(speakers) else None
        if interval and area in (0, 1):
            # Resampling finds no width. An AUC varies at most as a share of the smaller class does.
            interval = share_interval(area, min(n_speakers(present), n_speakers(~present)))
        measures |= {"auc": area, **interval_ends("auc", interval)}
    for name, rows in (("sensitivity", present), ("specificity", ~present)):
        if rows.any():
            measures[name] = share = float(right[rows].mean())
            measures |= interval_ends(
                name, share_interval(share, n_speakers(rows)) if all(speakers) else None
            )
    return measures | {"threshold": task.detector.threshold}
