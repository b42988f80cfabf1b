"""Choose each stream's settings and then the fusion weights, from held-out predictions alone.

Pruning leaves out the points that cost much and are not going to be chosen.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, groupby, product

import numpy as np

from boaw_mlops.base.records import Array, digest
from boaw_mlops.config.settings import SearchSettings
from boaw_mlops.errors import InputError
from boaw_mlops.frontends.frames import Frames
from boaw_mlops.learning.averaging import fuse
from boaw_mlops.learning.selection import Criterion, candidate_weights
from boaw_mlops.model.ensemble import Ensemble, Fusion
from boaw_mlops.poolers import Stream
from boaw_mlops.training.crossval import StreamEvaluator
from boaw_mlops.training.members import Params
from boaw_mlops.training.problem import Problem
from boaw_mlops.training.results import EnsembleResult, StreamResult, Trial, best
from boaw_mlops.training.study import Studies, every_point

FIRST_COMPLEXITIES, FIRST_SIZES = 5, 4
"""So many of the smallest C and N are always tried. A larger one may cost more than all of them."""
_WORTH_MORE_WORDS = 0.01
"""In merit. Gains shrink as N grows, so after a smaller one there is next to nothing to come."""
_HOPELESS_GAP = {"uar": 0.1, "spearman": 0.04}
"""More than a stream gains from all its words and members."""
_TRIAL_WEIGHT = 0.1
_FEW_VALUES = 100_000


@dataclass(frozen=True)
class Tuned:
    streams: Mapping[str, StreamResult]
    fusion_trials: Sequence[Trial]
    fusion: Fusion
    """Without the streams whose weight is zero."""
    of_pieces: Array
    """The fused outputs for every row of `Problem.held_out`. `streams` has those of utterances."""


def tune(evaluators: Sequence[StreamEvaluator], search: SearchSettings, studies: Studies) -> Tuned:
    problem = evaluators[0].problem
    criterion = problem.criterion(search.rule)
    streams: dict[str, StreamResult] = {}
    for evaluator in sorted(evaluators, key=lambda each: small_form(each.stream) is not None):
        prune = search.prune and evaluator.stream.prune
        small = _if_hopeless(evaluator, streams.values(), criterion) if prune else None
        own = search.model_copy(update={"prune": prune})
        tuned = _tune_stream(small or evaluator, own, criterion, studies)
        streams[evaluator.name] = replace(tuned, hopeless=bool(small))
    streams = {each.name: streams[each.name] for each in evaluators}
    outputs = {name: stream.chosen.cv.mean(axis=0) for name, stream in streams.items()}
    hopeless = {name for name, stream in streams.items() if stream.hopeless}
    if search.prune:
        of_units = [problem.unit_outputs(each) for each in outputs.values()]
        leader = of_units[criterion.best_stream(of_units)]
        hopeless.update(compress(outputs, (is_hopeless(x, leader, criterion) for x in of_units)))
    trials = (
        _search_weights(outputs, hopeless, problem, criterion, studies) if evaluators[1:] else []
    )
    weights = {
        name: float(best(trials).params[f"weight.{name}"]) if trials else 1.0 for name in streams
    }
    fused = fuse(list(outputs.values()), list(weights.values()))
    fusion = Fusion(
        streams={
            name: Ensemble(weight=weights[name], members=tuple(stream.chosen.members))
            for name, stream in streams.items()
            if weights[name]
        },
        rescaling=problem.task.rescaling(problem.unit_outputs(fused)),
    )
    weighted = {
        name: replace(stream, weight=weights[name]).with_each(
            lambda ensemble: replace(
                ensemble, cv=np.stack([*map(problem.of_utterances, ensemble.cv)])
            )
        )
        for name, stream in streams.items()
    }
    return Tuned(weighted, trials, fusion, fusion.combine(outputs))


def _if_hopeless(
    evaluator: StreamEvaluator, others: Iterable[StreamResult], criterion: Criterion
) -> StreamEvaluator | None:
    """Give the stream's small form, if that shows that the stream cannot help."""
    problem, small = evaluator.problem, small_form(evaluator.stream)
    known = [problem.unit_outputs(each.chosen.cv.mean(axis=0)) for each in others]
    if not (small and known):
        return None
    evaluator = replace(evaluator, stream=small, first_complexities=FIRST_COMPLEXITIES)
    points = worth_trying([], _points(evaluator)[0])
    trials = [problem.unit_outputs(member.outputs) for (member,) in evaluator.held_out(points, 1)]
    leader, stream = (each[criterion.best_stream(each)] for each in (known, trials))
    return evaluator if is_hopeless(stream, leader, criterion) else None


def _tune_stream(
    evaluator: StreamEvaluator, search: SearchSettings, criterion: Criterion, studies: Studies
) -> StreamResult:
    problem, budget = evaluator.problem, search.trials if search.sampler == "tpe" else None
    if pruned := search.prune and not budget and is_costly(evaluator.frames.open()):
        evaluator = replace(evaluator, first_complexities=FIRST_COMPLEXITIES)

    def evaluate(points: Sequence[Params]) -> list[Trial]:
        held_out = evaluator.held_out(points, evaluator.n_search_members)
        return [
            _trial(problem, criterion, point, [member.outputs for member in members])
            for point, members in zip(points, held_out, strict=True)
        ]

    points, warnings = _points(evaluator)
    search_space = evaluator.stream.space(), evaluator.n_search_members, criterion.rule
    key = digest(evaluator.key, problem.key, search_space, pruned)
    promising = worth_trying if pruned else every_point
    trials = studies.search(evaluator.name, key, points, evaluate, budget, promising=promising)

    if evaluator.stream.every_size:
        by_size = groupby(trials, lambda trial: trial.params.get("N"))
        shortlist = [best(list(group)).params for _, group in by_size]
    else:
        shortlist = [best(trials).params]
    held_out = evaluator.held_out(shortlist, evaluator.n_members)
    refitted = evaluator.refit(shortlist, held_out)
    finalists = [
        EnsembleResult(
            params,
            members,
            np.stack([member.outputs for member in cv]),
            numbers=evaluator.members_at(params),
        )
        for params, members, cv in zip(shortlist, refitted, held_out, strict=True)
    ]
    winner = best([_trial(problem, criterion, each.params, list(each.cv)) for each in finalists])
    chosen, frames = finalists[shortlist.index(winner.params)], evaluator.frames.open()
    return StreamResult(1.0, trials, chosen, finalists, frames.values.shape[1], warnings)


def _trial(
    problem: Problem, criterion: Criterion, params: Params, members: Sequence[Array]
) -> Trial:
    ensemble = np.mean(members, axis=0)
    return Trial(
        params=dict(params),
        score=problem.score(ensemble),
        merit=criterion.merit(problem.unit_outputs(ensemble)),
        member_scores=tuple(map(problem.score, members)),
        fold_scores=tuple(problem.fold_scores(ensemble)),
    )


def _points(evaluator: StreamEvaluator) -> tuple[list[Params], list[str]]:
    """List the search space with small N and then small C first, since ties go to the first."""
    stream, warnings = evaluator.stream, []
    options = stream.space()
    sizes = {}
    if asked := options.pop("N", None):
        frames = evaluator.frames.open()
        thinned = (evaluator.problem.thinned(fold.train) for fold in evaluator.problem.folds)
        limits = [stream.largest_size(frames, rows) for rows in thinned]
        limit = min((each for each in limits if each is not None), default=int(asked[-1]))
        sizes = {"N": tuple(size for size in asked if int(size) <= limit)}
        reason = f"the training audio of a fold has frames for N up to {limit}"
        if not sizes["N"]:
            raise InputError(f"Stream {evaluator.name!r}: {reason}. Set a smaller N.")
        if left_out := ", ".join(str(size) for size in asked if int(size) > limit):
            warnings.append(f"Stream {evaluator.name!r} leaves out N = {left_out}: {reason}.")
    searched = {key: values for key, values in options.items() if values[1:] or key == "blocks"}
    space = {**sizes, "C": evaluator.complexities, **searched}
    return [dict(zip(space, values, strict=True)) for values in product(*space.values())], warnings


def _search_weights(
    outputs: Mapping[str, Array],
    hopeless: Container[str],
    problem: Problem,
    criterion: Criterion,
    studies: Studies,
) -> list[Trial]:
    names = [name for name in outputs if name not in hopeless]
    keys, streams = [f"weight.{name}" for name in names], [outputs[name] for name in names]
    of_units = [problem.unit_outputs(each) for each in streams]

    def evaluate(points: Sequence[Params]) -> list[Trial]:
        weights = [[float(point[key]) for key in keys] for point in points]
        fused = (fuse(streams, each) for each in weights)
        return [
            Trial(
                params=dict(point),
                score=problem.score(each),
                merit=merit,
                fold_scores=tuple(problem.fold_scores(each)),
            )
            for point, each, merit in zip(
                points, fused, criterion.fusion_merits(of_units, weights), strict=True
            )
        ]

    candidates = dict.fromkeys([criterion.even_weights(of_units), *candidate_weights(len(keys))])
    zeros = {f"weight.{name}": 0.0 for name in outputs}
    points = [zeros | dict(zip(keys, weights, strict=True)) for weights in candidates]
    return studies.search("fusion", digest(problem.key, outputs, criterion.rule), points, evaluate)


def is_costly(frames: Frames) -> bool:
    """A small table is cheap at any C, and needs a large one: the first C may all score alike."""
    return frames.values.size > _FEW_VALUES


def worth_trying(trials: Sequence[Trial], untried: list[Params]) -> list[Params]:
    """Give the points of small C and N, and larger ones only while the largest so far leads.

    C grows by one step at a time. N grows at once, since all sizes share a pass over the frames.
    """
    points = [*untried, *(trial.params for trial in trials)]
    complexities, sizes = (sorted({float(p.get(key, 0)) for p in points}) for key in ("C", "N"))
    top = {"C": complexities[:FIRST_COMPLEXITIES][-1], "N": sizes[:FIRST_SIZES][-1]}

    def within(point: Params) -> bool:
        return all(float(point.get(key, 0)) <= limit for key, limit in top.items())

    while not (pending := list(filter(within, untried))):
        leader = best(tried := [trial for trial in trials if within(trial.params)])
        smaller = [trial for trial in tried if float(trial.params.get("N", 0)) < top["N"]]
        if leader.params["C"] == top["C"] != complexities[-1]:
            top["C"] = complexities[complexities.index(top["C"]) + 1]
        elif top["N"] != sizes[-1] and leader.merit > best(smaller).merit + _WORTH_MORE_WORDS:
            top["N"] = sizes[-1]
        else:
            break
    return pending


def small_form(stream: Stream) -> Stream | None:
    """Give one member with the first sizes. None if other settings are searched too."""
    space = stream.space()
    if not (sizes := space.pop("N", None)) or any(values[1:] for values in space.values()):
        return None
    return stream.model_copy(update={"N": sizes[:FIRST_SIZES], "members": 1})


def is_hopeless(stream: Array, leader: Array, criterion: Criterion) -> bool:
    """Whether a stream's outputs are surely far behind the leader's, and add nothing to them."""
    alone, fused = criterion.fusion_merits(
        [leader, stream], [(1, 0), (1 - _TRIAL_WEIGHT, _TRIAL_WEIGHT)]
    )
    gap = _HOPELESS_GAP[criterion.task.metric]
    return bool(fused <= alone) and criterion.sure_lead(leader, stream) > gap
