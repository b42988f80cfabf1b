from functools import partial
from itertools import product
from threading import Event

import optuna
import pytest

from boaw_mlops.training.results import Trial, best
from boaw_mlops.training.study import Studies, open_storage
from tests.support import PATIENCE

POINTS = [
    {"N": n, "C": c, "weighting": w}
    for n, c, w in product([16, 32, 64, 128], [0.01, 0.1, 1.0], ["log", "sqrt"])
]


class Objective:
    def __init__(self, fail_after=None):
        self.asked, self.fail_after = [], fail_after

    def __call__(self, points):
        if len(self.asked) == self.fail_after:
            raise KeyboardInterrupt
        self.asked += points
        merits = [min(p["N"], 64) / 100 + min(p["C"], 0.1) for p in points]
        return [Trial(params=p, score=1 - m, merit=m) for p, m in zip(points, merits, strict=True)]


@pytest.fixture
def studies(workspace):
    with open_storage() as storage:
        yield Studies(storage, "name", 0, lambda study, subject, trial: f"run {trial.params['N']}")


def test_the_grid_tries_each_point_once_and_ties_go_to_small_n_and_c(studies):
    objective = Objective()
    for _ in range(2):
        trials = studies.search("boaw", "key", POINTS, objective)
        studies.storage.backlog.wait()
    assert objective.asked == POINTS
    assert best(trials).params == {"N": 64, "C": 0.1, "weighting": "log"}


def test_tpe_keeps_to_its_budget_and_never_repeats_a_point(studies):
    objective = Objective()
    studies.search("boaw", "key", POINTS, objective, budget=20)
    assert len({POINTS.index(point) for point in objective.asked}) == len(objective.asked) == 20


def test_an_interrupted_tpe_search_goes_on_as_an_undisturbed_one(studies):
    undisturbed, before, after = Objective(), Objective(fail_after=7), Objective()
    studies.search("boaw", "other", POINTS, undisturbed, budget=10)
    with pytest.raises(KeyboardInterrupt):
        studies.search("boaw", "key", POINTS, before, budget=10)
    studies.storage.backlog.wait()
    studies.search("boaw", "key", POINTS, after, budget=10)
    assert before.asked + after.asked == undisturbed.asked


def test_plain_optuna_opens_the_study_and_each_trial_names_its_run(studies):
    studies.search("boaw", "key", POINTS[:2], Objective())
    studies.storage.backlog.wait()
    study = optuna.load_study(study_name=studies.names["boaw"], storage="sqlite:///optuna.db")
    assert [trial.params for trial in study.trials] == POINTS[:2]
    assert study.best_trial.user_attrs["mlflow_run_id"] == "run 16"


def test_a_search_that_is_repeated_before_its_trials_are_stored_stores_each_once(studies):
    backlog, go = studies.storage.backlog, Event()
    backlog.add(partial(go.wait, PATIENCE))
    for _ in range(2):
        studies.search("boaw", "key", POINTS[:3], Objective())
    go.set()
    backlog.wait()
    study = optuna.load_study(study_name=studies.names["boaw"], storage="sqlite:///optuna.db")
    assert [trial.params for trial in study.trials] == POINTS[:3]
