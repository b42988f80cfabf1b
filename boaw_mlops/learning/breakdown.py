"""A score for each value of a column, such as gender, and whether two differ beyond chance."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Self

import numpy as np
from scipy.special import stdtr

from boaw_mlops.base.display import MEASURES
from boaw_mlops.base.records import Array, Record
from boaw_mlops.corpus.text import NO_VALUE, read_numbers
from boaw_mlops.learning.evidence import LEVEL, MOST_GROUPS, TIE
from boaw_mlops.learning.intervals import Interval, resampled_scores, score_interval
from boaw_mlops.learning.scorecard import measures_by
from boaw_mlops.learning.tasks import Task

MOST_VALUES = 50
_MOST_NUMBERS = 5
"""A column with more different numbers is binned."""
_FEWEST_IDS = 30
"""So many whole numbers that all differ are no ages or counts."""
_MOST_BINS, _SPEAKERS_IN_A_BIN = 4, 8


class GroupScore(Record):
    score: float | None
    """None for a correlation with labels that do not vary."""
    low: float | None
    high: float | None
    """The ends of its interval. None with too few speakers."""
    speakers: int
    utterances: int
    pearson: float | None = None

    @property
    def interval(self) -> Interval | None:
        return None if self.low is None or self.high is None else Interval(self.low, self.high)


class Gap(Record):
    """Two values of a column whose scores differ by more than chance."""

    higher: str
    lower: str
    difference: float
    p_value: float
    """Times the number of pairs that were compared (Bonferroni)."""


class Breakdown(Record):
    scores: dict[str, GroupScore]
    measures: dict[str, dict[str, float | None]]
    gap: Gap | None
    """The surest, if there is any."""

    @classmethod
    def of(
        cls,
        cells: Sequence[str],
        task: Task,
        targets: Array,
        outputs: Array,
        speakers: Sequence[str],
    ) -> Self | None:
        """Give None unless the cells divide the rows into a few large sets."""
        values, order = _binned(cells, len(set(speakers)) if all(speakers) else len(speakers))
        filled = list(filter(None, values))
        if len(order) < 2 or len(set(filled)) > min(MOST_VALUES, len(filled) / 2):
            return None
        found = {
            value: (rows, own) for value, rows, own in measures_by(values, task, targets, outputs)
        }
        names, scores, measures, comparable = np.array(speakers), {}, {}, {}
        for value in order:
            rows, measures[value] = found[value]
            score, own = measures[value][task.metric], names[rows].tolist()
            known = score is not None and all(own)
            interval = score_interval(task, targets[rows], outputs[rows], own) if known else None
            low, high = interval or (None, None)
            scores[value] = GroupScore(
                score=score,
                low=low,
                high=high,
                speakers=len(set(own) - {""}),
                utterances=len(rows),
                pearson=measures[value].get("pearson"),
            )
            if interval and value:
                comparable[value] = np.array(rows)
        gap = _surest_gap(comparable, task, targets, outputs, speakers)
        return cls(scores=scores, measures=measures, gap=gap)


def group_notes(
    metric: str,
    groups: Mapping[str, Mapping[str, GroupScore]],
    gaps: Mapping[str, Gap],
    where: str,
    quote: Callable[[str], str] = str,
) -> list[str]:
    """Give a sentence for each gap."""
    measure, notes = MEASURES[metric], []

    def shown(group: GroupScore) -> str:
        pearson = MEASURES["pearson"].show(group.pearson)
        return measure.show(group.score) + (pearson and f" (Pearson {pearson})")

    for column, gap in gaps.items():
        higher, lower = (
            f"{shown(groups[column][value])} for {quote(repr(value))}"
            for value in (gap.higher, gap.lower)
        )
        notes.append(
            f"{where}, by {quote(repr(column))}, {measure.title} is {higher} but {lower}. "
            f"That gap is more than chance (p = {gap.p_value:.2g})."
        )
    return notes


def _binned(cells: Sequence[str], n_speakers: int) -> tuple[list[str], list[str]]:
    """Give each row's value, and the values in order. Numbers become ranges of about equal size.

    >>> _binned(["7", "30", "", "9", "8", "25", "40"], n_speakers=7)[1]
    ['7 to 9', '25 to 40', '']
    """
    cells = ["" if cell in NO_VALUE else cell for cell in cells]
    numbers, empty = read_numbers(cells), [""] * ("" in cells)
    are_ids = len(numbers) == len(cells) >= _FEWEST_IDS and all(map(str.isdigit, cells))
    if are_ids or numbers.keys() != set(cells) - {""}:
        return cells, sorted(set(cells) - {""}) + empty
    if len(set(numbers.values())) <= _MOST_NUMBERS:
        return cells, sorted(numbers, key=numbers.__getitem__) + empty
    values = np.array([numbers[cell] for cell in cells if cell])
    n_bins = np.clip(n_speakers // _SPEAKERS_IN_A_BIN, 2, _MOST_BINS)
    ordered = np.sort(values)
    middles = (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / 2
    bins = (middles * n_bins // len(values)).astype(int)
    ends = {n: (values[bins == n].min(), values[bins == n].max()) for n in np.unique(bins)}
    names = {n: " to ".join(f"{end:.10g}" for end in sorted({*own})) for n, own in ends.items()}
    of_filled = iter(bins)
    return [cell and names[next(of_filled)] for cell in cells], [*names.values(), *empty]


def _surest_gap(
    groups: dict[str, Array], task: Task, targets: Array, outputs: Array, speakers: Sequence[str]
) -> Gap | None:
    """Test each pair by leaving out one speaker at a time, who may have rows in both."""
    owners = np.unique(speakers, return_inverse=True)[1] % MOST_GROUPS
    n = owners.max() + 1
    draws = 1 - np.eye(n + 1, n, -1)  # Everyone, then all but one.
    scores = {
        value: resampled_scores(task, targets[rows], outputs[rows], owners[rows], draws)
        for value, rows in groups.items()
    }
    # Speakers of unequal weight count as fewer: Kish's effective sample size.
    shares = {v: np.bincount(owners[r], task.shares(targets[r])) for v, r in groups.items()}
    sizes = {value: max(1 / float(own @ own), 2) for value, own in shares.items()}
    ranked = sorted(groups, key=lambda value: -scores[value][0])
    pairs = [
        (a, b)
        for a, b in combinations(ranked, 2)
        if _comparable(task, targets[groups[a]], targets[groups[b]])
    ]
    gaps = []
    for higher, lower in pairs:
        leads = scores[higher] - scores[lower]
        error = np.sqrt((n - 1) / n * np.sum((leads[1:] - leads[0]) ** 2))
        degrees = min(sizes[higher], sizes[lower]) - 1
        p_value = len(pairs) * 2 * stdtr(degrees, -leads[0] / max(error, TIE))
        if leads[0] > TIE and p_value <= LEVEL:
            gaps.append(Gap(higher=higher, lower=lower, difference=leads[0], p_value=p_value))
    return min(gaps, key=lambda gap: gap.p_value, default=None)


def _comparable(task: Task, one: Array, other: Array) -> bool:
    """UARs must cover the same classes. Any model's correlation is lower where labels vary less."""
    if task.kind == "classification":
        return set(one) == set(other)
    return bool(max(one.std(), other.std()) <= 2 * min(one.std(), other.std()))
