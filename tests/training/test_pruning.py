from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from boaw_mlops import load_settings
from boaw_mlops.corpus.splits.folds import Fold
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.frontends.frames import FrameFile, Frames
from boaw_mlops.learning.tasks import Classification, Regression
from boaw_mlops.poolers import BoawStream, SummaryStream
from boaw_mlops.training.crossval import StreamEvaluator
from boaw_mlops.training.problem import Problem, Rows
from boaw_mlops.training.results import Trial, best
from boaw_mlops.training.study import Studies
from boaw_mlops.training.tuning import is_hopeless, small_form, tune, worth_trying

SPEAKERS, TARGETS = np.repeat(np.arange(4), 30), np.tile([0, 1], 60)
FOLDS = [Fold(np.flatnonzero(s != SPEAKERS), np.flatnonzero(s == SPEAKERS)) for s in range(4)]
PROBLEM = Problem(
    Classification(classes=("a", "b")), TARGETS, Rows.of(list(map(str, SPEAKERS))), FOLDS, 0
)
STUDIES = Studies(None, "name", 0, lambda *_: "")


@pytest.mark.parametrize(("peak", "last"), [(0, 4), (3, 4), (4, 5), (5, 6), (7, 7)])
@pytest.mark.parametrize(("best_size", "largest"), [(3, 4), (4, 6), (6, 6)])
def test_larger_values_are_tried_only_while_the_last_one_leads(peak, last, best_size, largest):
    grid = Regression.complexities
    points = [{"N": N, "C": C} for N in range(1, 7) for C in grid]

    def evaluate(batch):
        merits = [-abs(grid.index(p["C"]) - peak) - abs(p["N"] - best_size) for p in batch]
        return [Trial(params=p, score=0, merit=m) for p, m in zip(batch, merits, strict=True)]

    tried = [t.params for t in STUDIES.search("x", "", points, evaluate, promising=worth_trying)]
    assert tried == [p for p in points if p["C"] <= grid[last] and p["N"] <= largest]


@pytest.mark.parametrize(("gain", "largest"), [(0.009, 4), (0.011, 6)])
def test_a_slight_lead_is_not_worth_larger_codebooks(gain, largest):
    def evaluate(batch):
        return [Trial(params=point, score=0, merit=gain * point["N"]) for point in batch]

    points = [{"N": N, "C": 1.0} for N in range(1, 7)]
    assert len(STUDIES.search("x", "", points, evaluate, promising=worth_trying)) == largest


def tuned(cache, workers, signals, **search):
    """A stream of summaries and one of frames, each with so much of the label in it."""
    rng, streams = np.random.default_rng(0), {}
    boaw = BoawStream(N=(16, 32), C=0.01, members=3, prune=True)
    for (name, stream, n), signal in zip(
        [("boaw", boaw, 20), ("summary", SummaryStream(C=[0.01]), 1)], signals, strict=True
    ):
        frames = Frames.of([rng.normal(signal * target, 1, (n, 26)) for target in TARGETS])
        file = FrameFile(f"{name} {signal}", frames=frames)
        streams[name] = StreamEvaluator(name, stream, file, PROBLEM, cache, workers)
    settings = load_settings("quick").search.model_copy(update=search)
    return tune(list(streams.values()), settings, STUDIES)


def test_a_hopeless_stream_is_cut_short_and_the_model_is_the_same(cache, workers):
    cut, whole = (tuned(cache, workers, (0, 0.7), prune=prune) for prune in (True, False))
    assert (cut.streams["boaw"].hopeless, whole.streams["boaw"].hopeless) == (True, False)
    assert [len(each.streams["boaw"].chosen.members) for each in (cut, whole)] == [1, 3]
    np.testing.assert_array_equal(cut.of_pieces, whole.of_pieces)


def test_a_stream_that_keeps_up_is_searched_whole(cache, workers):
    assert not tuned(cache, workers, (0.2, 0.3)).streams["boaw"].hopeless


def test_a_stream_that_is_far_behind_but_helps_the_leader_is_not_hopeless():
    unsure = np.arange(len(TARGETS)) % 10 < 2
    truth = np.eye(2)[TARGETS]
    leader = np.where(unsure[:, None], 0.51 - 0.02 * truth, truth)
    helpful, useless = np.where(unsure[:, None], truth, 1 - truth), 1 - truth
    criterion = PROBLEM.criterion("best")
    assert [is_hopeless(probe, leader, criterion) for probe in (helpful, useless)] == [False, True]


def test_a_search_of_other_settings_is_not_judged_by_one_member():
    assert small_form(BoawStream()).members == 1
    assert small_form(BoawStream(a=[1, 5])) is None


@pytest.mark.parametrize("given", [{}, {"N": 64}, {"C": 1}, {"members": 2}, {"every_size": True}])
def test_what_is_spelt_out_is_searched_whole_and_the_logged_settings_say_so(given):
    logged = BoawStream(**given).model_dump_json()
    assert BoawStream.model_validate_json(logged).prune == (not given)


def test_a_small_table_gets_the_large_c_that_it_needs(cache, workers):
    rng, speakers = np.random.default_rng(1), np.arange(30) % 5
    common, own = rng.normal(size=(30, 1)), rng.normal(size=(30, 4))
    labels = own[:, 0] - own[:, 1] + 0.4 * common[:, 0]
    folds = [Fold(np.flatnonzero(s != speakers), np.flatnonzero(s == speakers)) for s in range(5)]
    task = Regression.of(list(map(str, labels)))
    problem = Problem(task, labels, Rows.of(list(map(str, speakers))), folds, 0)
    file = FrameFile("table", frames=Frames.of(list((common + 0.1 * own)[:, None])))
    evaluator = StreamEvaluator("table", SummaryStream(), file, problem, cache, workers)
    trials = tune([evaluator], load_settings().search, STUDIES).streams["table"].trials
    assert best(trials[:5]).params["C"] < 0.01  # So pruning would stop there.
    assert best(trials).score > 0.9 > best(trials[:5]).score


@pytest.mark.parametrize("per_speaker", [False, True])
def test_a_sample_keeps_a_rare_class(per_speaker):
    people = np.arange(120) // 2
    targets = (people >= 2).astype(int) + (people >= 30)
    rows = Rows.of(list(map(str, people)))
    rows = replace(rows, units=people) if per_speaker else rows
    task = Classification(classes=("a", "b", "c"))
    for seed in range(10):
        sample = Problem(task, targets, rows, FOLDS, 0).sample(np.arange(120), 6, seed)
        assert np.bincount(targets[sample]).tolist() == [2, 2, 2]
        assert len(set(rows.units[sample])) == 6


def test_a_large_corpus_is_spared_work_that_was_not_asked_for():
    def sized(n_rows, n_speakers, changes={}):  # noqa: B006
        rows = tuple(SimpleNamespace(group=str(row % n_speakers)) for row in range(n_rows))
        settings = load_settings("classic", changes=changes).sized_for(Corpus(Path(), rows))
        return settings.folds, [s.copies_in_turn for s in settings.streams.values()]

    assert sized(800, 40) == (10, [False, False])
    assert sized(801, 40, {"augmentation.minutes": 12}) == (5, [False, False])
    assert [sized(801, 40), sized(801, 10)] == [(5, [True, False]), (10, [True, False])]
    assert sized(801, 40, {"folds": 10, "streams.boaw.copies_in_turn": False}) == sized(800, 40)
