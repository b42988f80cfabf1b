from dataclasses import replace

import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from boaw_mlops.base.workers import local_workers
from boaw_mlops.corpus.splits.folds import Fold
from boaw_mlops.frontends.frames import FrameFile, Frames
from boaw_mlops.learning.tasks import Classification
from boaw_mlops.poolers import BoawStream
from boaw_mlops.training.crossval import StreamEvaluator
from boaw_mlops.training.problem import Problem, Rows

SPEAKERS = np.repeat(np.arange(4), 9)
TARGETS = np.tile([0, 0, 1], 12)
FOLDS = [Fold(np.flatnonzero(s != SPEAKERS), np.flatnonzero(s == SPEAKERS)) for s in range(4)]
PROBLEM = Problem(
    Classification(classes=("a", "b")), TARGETS, Rows.of(list(map(str, SPEAKERS))), FOLDS, 0
)


@pytest.fixture
def frames():
    """The first dimension of every frame tells its speaker."""
    rng = np.random.default_rng(0)
    utterances = [rng.normal(0.3 * target, 1, (30, 26)) for target in TARGETS]
    for utterance, speaker in zip(utterances, SPEAKERS, strict=True):
        utterance[:, 0] = speaker
    return FrameFile("key", frames=Frames.of(utterances))


@pytest.fixture
def fitted(monkeypatch):
    """Collects everything that BoAW streams encode."""
    seen, fit = [], BoawStream.fit

    def spy(stream, fitting):
        for encoded in fit(stream, fitting):
            seen.append((fitting, encoded))
            yield encoded

    monkeypatch.setattr(BoawStream, "fit", spy)
    return seen


def evaluator(frames, cache, workers, **settings):
    stream = BoawStream(N=[64, 128], C=[0.01, 1.0], frame_scaling="raw", members=2, **settings)
    return StreamEvaluator("boaw", stream, frames, PROBLEM, cache, workers)


def test_held_out_frames_never_reach_a_folds_codebook(frames, cache, workers, fitted):
    evaluator(frames, cache, workers).held_out([{"N": 128, "C": 1.0}], 1)
    sources = sorted(sorted(set(each.pooler.codebooks[0][:, 0])) for _, each in fitted)
    assert sources == [[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]]


def test_the_papers_shared_codebook_is_one_for_all_folds(frames, cache, workers, fitted):
    evaluator(frames, cache, workers, shared_codebook=True).held_out([{"N": 128, "C": 1.0}], 1)
    assert [set(each.pooler.codebooks[0][:, 0]) for _, each in fitted] == [{0, 1, 2, 3}]


def test_points_share_their_bags_and_nothing_is_encoded_twice(frames, cache, workers, fitted):
    for C in (0.01, 1.0):
        evaluator(frames, cache, workers).held_out([{"N": 64, "C": C}, {"N": 128, "C": C}], 2)
    assert len(fitted) == 2 * 2 * len(FOLDS)


def test_held_out_scores_are_those_of_an_svm_on_really_upsampled_bags(
    frames, cache, workers, fitted
):
    ((member,),) = evaluator(frames, cache, workers).held_out([{"N": 64, "C": 0.01}], 1)
    expected = []
    for fold in FOLDS:
        (bags,) = (e.vectors for f, e in fitted if np.array_equal(f.rows, fold.train))
        bags = StandardScaler().fit(bags[fold.train]).transform(bags)
        twice = np.r_[fold.train, fold.train[TARGETS[fold.train] == 1]]
        svm = SVC(kernel="linear", C=0.01).fit(bags[twice], TARGETS[twice])
        expected.extend(svm.decision_function(bags[fold.held_out]))
    margins = np.c_[np.negative(expected), expected]
    np.testing.assert_allclose(member.outputs, member.calibration.apply(margins), atol=0.01)


@pytest.mark.parametrize("shared", [False, True])
def test_past_max_rows_members_learn_from_samples_and_still_score_every_row(
    frames, cache, workers, fitted, monkeypatch, shared
):
    machines, fit = [], Problem.fit

    def spy(problem, vectors, rows, complexities, scaler, *options):
        result = fit(problem, vectors, rows, complexities, scaler, *options)
        machines.append((rows, scaler, result))
        return result

    monkeypatch.setattr(Problem, "fit", spy)
    with local_workers(1) as one:
        bounded = evaluator(frames, cache, one, max_rows=16, shared_codebook=shared)
        (members,) = bounded.held_out([{"N": 64, "C": 0.01}], 2)
    assert max(len(each.vectors) for _, each in fitted) == 20
    assert not np.array_equal(machines[0][0], machines[4][0])
    margins = []
    for number, (fold, (rows, scaler, (svm, _))) in enumerate(zip(FOLDS, machines, strict=False)):
        assert set(rows) < set(fold.train)
        assert shared or np.bincount(TARGETS[rows]).tolist() == [8, 8]
        bags = fitted[0 if shared else number][1].pooler.pool(frames.open())[fold.held_out]
        margins.extend(PROBLEM.task.margins(svm, scaler.apply(bags)))
    np.testing.assert_allclose(members[0].outputs, members[0].calibration.apply(np.array(margins)))


def test_members_take_the_copies_in_turn_and_score_them_all(frames, cache, workers, monkeypatch):
    origins, variants = np.tile(np.arange(36), 3), np.repeat([0, 1, 2], 36)
    rows = replace(Rows.of(list(map(str, SPEAKERS)) * 3), origins=origins, variants=variants)
    thrice = FrameFile("thrice", frames=Frames.of(list(frames.open()) * 3))
    copied = replace(
        evaluator(thrice, cache, workers, copies_in_turn=True),
        problem=replace(PROBLEM, targets=TARGETS[origins], rows=rows),
    )
    heard, fit = [], Problem.fit

    def spy(problem, vectors, rows, *settings):
        heard.append(set(variants[rows]))
        return fit(problem, vectors, rows, *settings)

    monkeypatch.setattr(Problem, "fit", spy)
    (members,) = copied.held_out([{"N": 64, "C": 0.01}], 2)
    assert heard.count({0, 1}) == heard.count({0, 2}) == len(FOLDS) == len(heard) / 2
    assert [len(member.outputs) for member in members] == [3 * 36] * 2
