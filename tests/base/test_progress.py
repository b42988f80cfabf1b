"""The status line and the forecast, by a clock that the tests move."""

import logging
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from boaw_mlops.base import progress
from boaw_mlops.base.forecast import Forecast, Step

STEPS = {
    "extract": Step("extracting", seconds=100, kind="audio", counted=True),
    "search": Step("searching", seconds=60, kind="search"),
    "again": Step("searching again", seconds=60, kind="search"),
    "report": Step("reporting", seconds=10),
}


@pytest.fixture
def clock(monkeypatch):
    """Only counts draw the status, since the thread that redraws it is left out."""
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(progress, "monotonic", lambda: clock.now)
    monkeypatch.setattr(progress._Status, "redrawn", lambda _: nullcontext())
    return clock


def test_the_measured_pace_corrects_every_later_step_and_cached_items_do_not_count():
    forecast = Forecast(list(STEPS.values()))
    forecast.begin_step(1, now=0)
    forecast.advance(0.5, now=1)  # From the cache.
    assert forecast.seconds_left(1) is None
    forecast.advance(0.55, now=11)
    forecast.advance(0.6, now=21)  # At half the guessed speed.
    assert forecast.seconds_left(21) == pytest.approx(2 * (40 + 60 + 60 + 10))
    forecast.begin_step(2, now=101)
    forecast.begin_step(3, now=161)  # The search took as long as was guessed.
    assert forecast.seconds_left(171) == pytest.approx(50 + 2 * 10)
    assert forecast.seconds_left(1000) > 2 * 10


def test_cached_features_do_not_make_the_search_seem_quick():
    forecast = Forecast(list(STEPS.values()))
    forecast.begin_step(1, now=0)
    forecast.begin_step(2, now=1)
    assert forecast.seconds_left(1) == 130


def test_a_log_file_gets_few_whole_lines_and_none_for_quick_work(clock, capsys):
    with progress.counting("checking", 5, "clips") as advance:
        advance(5)
    with progress.in_steps(STEPS) as begin:
        begin("extract")
        with progress.counting("extracting", 100, "minutes") as advance:
            for clock.now in range(1, 61):
                advance(1)
    lines = [line for line in capsys.readouterr().err.split("\n") if not line.startswith("Step")]
    assert lines == [
        "  1 of 4: extracting, 10 of 100 minutes (about 4 min left)",
        "  1 of 4: extracting, 40 of 100 minutes (about 3 min left)",
        "",
    ]


def test_a_terminal_gets_one_line_that_fits_and_makes_way_for_a_warning(clock, capsys, monkeypatch):
    monkeypatch.setattr(progress, "_columns", lambda: 30)
    log = logging.getLogger("boaw_mlops")
    monkeypatch.setattr(log, "handlers", [logging.StreamHandler(sys.stderr)])
    with progress.doing("a long outer label"), progress.counting("fitting", 2, "members") as add:
        clock.now = 1
        add(1)
        log.warning("Careful.")
    status = "Fitting, 1 of 2 members"
    assert capsys.readouterr().err == f"\r{status}\r{' ' * len(status)}\rCareful.\n"
