"""Scores as text, for the terminal and for the `repr` of a result."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence

from boaw_mlops.base.display import MEASURES, describe_detection, headline, table_text
from boaw_mlops.base.records import Record
from boaw_mlops.learning.breakdown import GroupScore
from boaw_mlops.learning.intervals import MIN_SPEAKERS, Interval
from boaw_mlops.learning.scorecard import Scorecard

Row = tuple[str, ...]
_RECALL = MEASURES["uar"]


class Result(Record):
    """What a command gives. A terminal shows its text on stdout, and its notes on stderr."""

    @abstractmethod
    def text(self) -> str: ...

    @abstractmethod
    def notes(self) -> list[str]: ...

    def __repr__(self) -> str:
        return paragraphs(self.text(), "\n".join(map(headline, self.notes())))

    __str__ = __repr__


def score_table(cards: Sequence[tuple[str, Scorecard]], more: Iterable[Row] = ()) -> str:
    """Give a row to each titled card, and then the rows of `more`."""
    first = cards[0][1]
    rows = [
        score_row(title, c.utterances, c.metric, c.score, c.measures.get("pearson"), c.interval)
        for title, c in cards
    ]
    return table_text([("", f"{first.unit}s", *_score_header(first.metric)), *rows, *more])


def _score_header(metric: str) -> Row:
    return MEASURES[metric].title, "95% interval", "Pearson" if metric == "spearman" else ""


def score_row(
    title: str,
    count: int | str,
    metric: str,
    score: float | None,
    pearson: float | None,
    interval: Interval | None = None,
) -> Row:
    show = MEASURES[metric].show
    ends = " to ".join(map(show, interval or ()))
    return title, str(count), show(score), ends, MEASURES["pearson"].show(pearson)


def group_table(metric: str, groups: Mapping[str, Mapping[str, GroupScore]]) -> str:
    rows = [
        score_row(
            f"{column} {value or '(empty)'}",
            own.speakers,
            metric,
            own.score,
            own.pearson,
            own.interval,
        )
        for column, scores in groups.items()
        for value, own in scores.items()
    ]
    return table_text([("group", "speakers", *_score_header(metric)), *rows]) if rows else ""


def recall_table(cards: Mapping[str, Scorecard]) -> str:
    """Give a column to each card. Regression has no such table."""
    recalls = [card.recall for card in cards.values()]
    rows = [(name, *(_RECALL.show(each[name]) for each in recalls)) for name in recalls[0]]
    return table_text([("recall (%)", *cards), *rows]) if rows else ""


def confusion_table(card: Scorecard) -> str:
    if not card.confusion:
        return ""
    counts = card.confusion.table()
    rows = [
        (name, *map(str, counts.loc[name]), _RECALL.show(recall))
        for name, recall in card.recall.items()
    ]
    return table_text([("true \\ answered", *counts.columns, "recall (%)"), *rows])


def detection_lines(cards: Mapping[str, Scorecard]) -> str:
    return "\n".join(
        f"{name}, detecting {card.positive!r}: {describe_detection(card.detection)}."
        for name, card in cards.items()
        if card.detection
    )


def cautions(cards: Mapping[str, Scorecard]) -> list[str]:
    """Say what a reader of these models' scores should know."""
    notes = [
        f"{name} declined {card.declined} of the {card.unit}s. "
        f"They count as {MEASURES[card.metric].declined_as}."
        for name, card in cards.items()
        if card.declined
    ]
    if any(card.interval is None for card in cards.values()):
        notes.append(f"An interval needs {MIN_SPEAKERS} speakers or more, and none unknown.")
    return notes


def titled(by_target: Mapping[str, str]) -> str:
    return paragraphs(*(f"{name}\n{'-' * len(name)}\n{text}" for name, text in by_target.items()))


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
