"""Describe a model's training audio, and find how far a held-out speaker lies from it."""

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.model.drift import Reference, Spread, shift
from boaw_mlops.model.model import Model
from boaw_mlops.poolers import Summary
from boaw_mlops.training.problem import Problem
from boaw_mlops.training.variants import Features

_MOST_PIECES, _MOST_FITTED, _FEWEST_OF_A_SPEAKER = 2000, 400, 5
_LEAST_LIMIT, _MARGIN = 0.1, 2
"""Without named speakers, held-out audio is of the training voices, and hardly shifts at all."""


def with_reference(model: Model, features: Features, problem: Problem) -> Model:
    """Give the model with its `Reference`, from a stream that it extracts anyway."""
    stream, pooler = _summary(model)
    rows = problem.sample(problem.originals, _MOST_PIECES, problem.seed)
    vectors = pooler.pool_some(features.files[stream].open(), rows)
    groups, shifts = np.asarray(problem.rows.groups)[rows], []
    for fold in problem.folds:
        spread, held_out = _fit(vectors[np.isin(rows, fold.train)]), np.isin(rows, fold.held_out)
        for group, count in zip(*np.unique(groups[held_out], return_counts=True), strict=True):
            if count >= _FEWEST_OF_A_SPEAKER:
                shifts.append(shift(spread.residuals(vectors[held_out & (groups == group)])))
    limit = max(_LEAST_LIMIT, _MARGIN * float(np.quantile(shifts or [0], 0.9)))
    reference = Reference(stream=stream, pooler=pooler, spread=_fit(vectors), limit=limit)
    return model.model_copy(update={"reference": reference})


def _fit(vectors: Array) -> Spread:
    return Spread.fit(vectors[:: -(-len(vectors) // _MOST_FITTED)])


def _summary(model: Model) -> tuple[str, Summary]:
    """Choose the gate's summary, else the middle one of the members', else frames' statistics."""
    if model.screening and (gate := model.screening.gate):
        return gate.stream, gate.pooler
    own = [(name, m.pooler) for name, m in model.members() if isinstance(m.pooler, Summary)]
    return own[len(own) // 2] if own else (next(iter(model.frontends)), Summary(row=None))
