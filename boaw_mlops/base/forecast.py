"""How long a list of steps still needs: a guess for each, corrected by the pace so far."""

from collections.abc import Sequence
from dataclasses import dataclass

_WARM_UP, _LEAST_TIMED = 2, 3
"""Seconds. A count's first items come from the cache, or wait for a network to load."""
_CACHED = 0.2
"""A step that took less than this share of its guess says nothing about other kinds of work."""
_SLACK = 5
"""Seconds added to both sides of a factor, since a brief step's time is mostly that of starting."""
_OVERRUN = 0.25
"""A step that cannot be counted always needs this share of its time so far."""


@dataclass(frozen=True)
class Step:
    title: str
    detail: str = ""
    seconds: float = 0
    """A guess."""
    kind: str = ""
    """Steps of one kind miss their guesses by the same factor."""
    counted: bool = False
    """Whether its time goes into one count, whose pace then replaces the guess."""


class Forecast:
    """All times are in seconds, by one clock."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps, self.number = steps, 0
        self._factors: dict[str, float] = {}
        """The time taken over the time guessed, by kind."""
        self._began = self._count_began = 0.0
        self._first: tuple[float, float] | None = None
        """The time and the share done, once the count has warmed up."""
        self._end: float | None = None
        """When the count will be over."""

    def begin_step(self, number: int, now: float) -> None:
        """Steps count from 1."""
        if self.number and (ended := self.steps[self.number - 1]).kind and self._end is None:
            self._factors[ended.kind] = (now - self._began + _SLACK) / (ended.seconds + _SLACK)
        self.number, self._began, self._end = number, now, None

    def begin_count(self, now: float) -> None:
        self._count_began, self._first = now, None

    def advance(self, share: float, now: float) -> None:
        step = self.steps[self.number - 1]
        if not step.counted or now < self._count_began + _WARM_UP:
            return
        since, done = self._first = self._first or (now, share)
        if now >= since + _LEAST_TIMED and share > done:
            whole = (now - since) / (share - done)
            self._factors[step.kind] = whole / step.seconds
            self._end = now + (1 - share) * whole

    def seconds_left(self, now: float) -> float | None:
        """Give None until some pace has been measured."""
        if not (factors := dict(self._factors)):
            return None
        usual = next((factor for factor in factors.values() if factor > _CACHED), 1)
        guesses = (s.seconds * factors.get(s.kind, usual) for s in self.steps[self.number - 1 :])
        current, *later = guesses
        spent = now - self._began
        own = max(current - spent, _OVERRUN * spent) if self._end is None else self._end - now
        return max(own, 0) + sum(later)


def describe_time(seconds: float) -> str:
    """Be no more exact than a forecast is.

    >>> [describe_time(seconds) for seconds in (20, 70, 1000, 9000)]
    ['under 1 min', 'about 1 min', 'about 15 min', 'about 2.5 h']
    """
    if (minutes := seconds / 60) < 0.75:
        return "under 1 min"
    if minutes < 90:
        return f"about {round(minutes) if minutes < 15 else 5 * round(minutes / 5)} min"
    return f"about {round(minutes / 30) / 2:g} h"
