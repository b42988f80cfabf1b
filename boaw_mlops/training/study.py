"""A persistent Optuna study over a finite list of points.

A trial enters the study only when it is complete, in one transaction. So a killed process leaves
no trial running, and a resumed search goes on exactly as an undisturbed one would. Trials are
stored in a `Backlog`, while the work goes on.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.storages import RDBStorage
from sqlalchemy import Engine, make_url
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from boaw_mlops.base.interruption import Backlog, interruptible
from boaw_mlops.base.records import digest
from boaw_mlops.base.sqlite import (
    create_if_missing,
    require_lasting,
    sqlite_file,
    sqlite_url,
    store_lock,
)
from boaw_mlops.errors import InputError, StoreError
from boaw_mlops.poolers.base import Value
from boaw_mlops.training.members import Params
from boaw_mlops.training.results import Trial, TrialLog

Promising = Callable[[Sequence[Trial], list[Params]], list[Params]]
"""Picks the points to try next, if any, given the trials so far and the untried points."""


def every_point(trials: Sequence[Trial], untried: list[Params]) -> list[Params]:
    return untried


@dataclass(frozen=True)
class Storage:
    database: RDBStorage
    backlog: Backlog
    """Stores the trials. Whoever reads them, or their logs, must wait for it."""


@contextmanager
def open_storage() -> Iterator[Storage]:
    url = os.environ.get("BOAW_OPTUNA_STORAGE") or sqlite_url(Path.cwd() / "optuna.db")
    _check_url(url)
    require_lasting(url)
    name = f"Optuna's storage ({sqlite_file(url) or 'BOAW_OPTUNA_STORAGE'})"
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        with store_lock(url, "opening"):
            create_if_missing(url, _create_tables)
            database = RDBStorage(url.replace("{", "{{").replace("}", "}}"))  # A template.
    except ImportError as error:
        raise InputError(
            "BOAW_OPTUNA_STORAGE needs a database driver that is not installed. For PostgreSQL, "
            "install the 'postgres' extra and begin the URL with postgresql+psycopg://."
        ) from error
    except (SQLAlchemyError, RuntimeError) as error:  # The latter: tables of another release.
        raise InputError(f"Cannot open {name}: {error}") from error
    try:
        with Backlog() as backlog:
            yield Storage(database, backlog)
    except optuna.exceptions.StorageInternalError as error:
        reason = str(error.__cause__).partition("\n")[0]  # The other lines quote SQL.
        raise StoreError(f"{name} failed: {reason}") from None
    finally:
        database.engine.dispose()
        optuna.logging.set_verbosity(verbosity)


def _create_tables(url: str) -> Engine:
    return RDBStorage(url).engine


def _check_url(url: str) -> None:
    """Refuse a URL whose password would be read as its host or port, and quoted in an error."""
    with suppress(ArgumentError, ValueError):
        if "@" not in (make_url(url).host or ""):
            return
    raise InputError(
        "BOAW_OPTUNA_STORAGE is not a URL such as postgresql+psycopg://USER:PASSWORD@HOST/optuna. "
        "In a password, write @ as %40."
    )


@dataclass(frozen=True)
class Studies:
    """Where the studies of one job are stored, and where their trials are logged."""

    storage: Storage | None
    """None keeps nothing."""
    prefix: str
    seed: int
    log: TrialLog
    names: dict[str, str] = field(default_factory=dict)
    """The studies used so far, by subject."""

    def search(
        self,
        subject: str,
        key: str,
        points: Sequence[Params],
        evaluate: Callable[[Sequence[Params]], Sequence[Trial]],
        budget: int | None = None,
        promising: Promising = every_point,
    ) -> list[Trial]:
        """Try the `promising` points, or `budget` of them with TPE.

        The trials are in the points' order.

        `key` must cover all that the scores depend on, so that trials from different data or
        settings never compete.
        """
        name = f"{self.prefix}/{subject}/{digest(key, points, self.seed, budget is None)[:12]}"
        budget, space = min(budget or len(points), len(points)), _space(points)
        with self._study(name, subject, points) as (stored, keep):
            # Two machines that ran the same study at once have stored the same trials twice.
            trials = list({points.index(t.params): t for t in stored}.values())[:budget]
            keep(trials.copy())
            while len(trials) < budget:
                tried = [trial.params for trial in trials]
                batch = [point for point in points if point not in tried]
                if budget < len(points):
                    batch = [_propose(space, trials, batch, self.seed + len(trials))]
                elif not (batch := promising(trials, batch)):
                    break
                keep(new := evaluate(batch))
                trials += new
        return sorted(trials, key=lambda trial: points.index(trial.params))

    @contextmanager
    def _study(
        self, name: str, subject: str, points: Sequence[Params]
    ) -> Iterator[tuple[list[Trial], Callable[[Sequence[Trial]], None]]]:
        """Give a study's trials so far, and a function that stores more."""
        if (storage := self.storage) is None:
            yield [], lambda _: None
            return
        self.names[subject] = name
        with store_lock(storage.database.url, name, "Another job is doing this search. Waiting."):
            study = optuna.create_study(
                storage=storage.database, study_name=name, direction="maximize", load_if_exists=True
            )
            store = partial(self._store, storage, study, subject, points)
            yield _stored(study), lambda trials: storage.backlog.add(partial(store, trials))

    def _store(
        self,
        storage: Storage,
        study: optuna.Study,
        subject: str,
        points: Sequence[Params],
        trials: Sequence[Trial],
    ) -> None:
        """Log the trials, and add those that neither an earlier nor another job has added."""
        distributions = {key: _distribution(key, values) for key, values in _space(points).items()}
        with store_lock(storage.database.url, f"{study.study_name}/trials"):
            known = [trial.params for trial in _stored(study)]
            for trial in interruptible(trials):
                run_id = self.log(study.study_name, subject, trial)
                if trial.params not in known:
                    study.add_trial(_to_optuna(trial, distributions, run_id))


def _stored(study: optuna.Study) -> list[Trial]:
    return [_from_optuna(t) for t in study.get_trials(deepcopy=False) if t.value is not None]


def _space(points: Sequence[Params]) -> dict[str, list[Value]]:
    return {key: sorted({point[key] for point in points}) for key in points[0]}


def _distribution(key: str, values: Sequence[Value]) -> BaseDistribution:
    low, high = values[0], values[-1]
    if isinstance(low, str | bool) or isinstance(high, str):
        return CategoricalDistribution(values)
    if isinstance(low, int):
        return IntDistribution(low, int(high), log=key == "N")
    return FloatDistribution(low, high, log=key == "C")


def _to_optuna(
    trial: Trial, distributions: dict[str, BaseDistribution], run_id: str
) -> optuna.trial.FrozenTrial:
    details = trial.model_dump(mode="json", include={"score", "member_scores", "fold_scores"})
    return optuna.create_trial(
        params=trial.params,
        distributions=distributions,
        value=trial.merit,
        user_attrs={"mlflow_run_id": run_id, "scores": details},
    )


def _from_optuna(frozen: optuna.trial.FrozenTrial) -> Trial:
    return Trial(params=frozen.params, merit=frozen.values[0], **frozen.user_attrs["scores"])


def _propose(
    space: dict[str, list[Value]], trials: Sequence[Trial], untried: Sequence[Params], seed: int
) -> Params:
    """Ask TPE, and take the untried point nearest to its answer, so that none is tried twice.

    TPE sees each setting as a position in its sorted list, which is the scale that users chose.
    """

    def positions(point: Params) -> dict[str, int]:
        return {key: values.index(point[key]) for key, values in space.items()}

    distributions: dict[str, BaseDistribution] = {
        key: CategoricalDistribution(range(len(values)))
        if isinstance(values[0], str)
        else IntDistribution(0, len(values) - 1)
        for key, values in space.items()
    }
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=5)
    scratch = optuna.create_study(direction="maximize", sampler=sampler)
    scratch.add_trials(
        optuna.create_trial(params=positions(t.params), distributions=distributions, value=t.merit)
        for t in trials
    )
    answer = scratch.ask(distributions).params
    wish = np.array([answer[key] for key in space])
    return min(untried, key=lambda point: np.abs(wish - list(positions(point).values())).sum())
