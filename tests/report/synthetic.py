"""Results of runs that never ran: noisy outputs, with choices made as the search makes them."""

from dataclasses import replace
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from boaw_mlops.config.settings import load_settings
from boaw_mlops.corpus.speakers import Speaker
from boaw_mlops.corpus.splits.folds import Fold
from boaw_mlops.corpus.utterances import Corpus, Utterance
from boaw_mlops.learning.averaging import fuse
from boaw_mlops.learning.decision import Answers
from boaw_mlops.learning.selection import candidate_weights
from boaw_mlops.learning.tasks import Regression
from boaw_mlops.model.ensemble import Fusion, Member
from boaw_mlops.model.head import Head
from boaw_mlops.model.model import Model
from boaw_mlops.poolers import Summary
from boaw_mlops.training.planning import decision_for
from boaw_mlops.training.results import EnsembleResult, Predictions, Results, StreamResult, Trial


def make_results(
    *,
    labels=("anger", "joy", "calm"),
    regression=False,
    speakers=(6, 3),
    each=12,
    members=(4, 1),
    sizes=(64, 128, 256),
    every_size=False,
    dev=False,
    unlabelled=0,
    name_speaker="s{:02}".format,
    extras=lambda row: {},
    seed=0,
):
    """`speakers` counts those of training and test; `members` has a number for each stream."""
    rng = np.random.default_rng(seed)
    settings = load_settings(changes={"task": "regression" if regression else "classification"})
    decision = decision_for(SimpleNamespace(labels=labels), settings)
    task, head = decision.task, Head(decision=decision, fusion=Fusion(streams={}))
    splits = ["train"] * speakers[0] + ["test"] * speakers[1]
    if dev:
        splits[speakers[0] - 2 : speakers[0]] = ["dev", "dev"]
    rows = [
        Utterance(
            file=f"{row}.wav",
            path=Path(f"/{row}.wav"),
            label="" if row >= len(splits) * each - unlabelled else labels[row % len(labels)],
            who=Speaker(name_speaker(row // each)),
            group=name_speaker(row // each),
            split=splits[row // each],
            seconds=3,
            extras=extras(row),
        )
        for row in range(len(splits) * each)
    ]
    corpus = Corpus(Path("/manifest.csv"), tuple(rows))
    training = corpus.only("train", "dev")
    sets = (corpus.only("dev" if dev else "train").utterances, corpus.only("test").utterances)
    targets = task.targets([u.label for u in sets[0]])
    names = ["boaw", "functionals", "third", "fourth"][: len(members)]
    streams = {
        name: _stream(task, sets, count, sizes if name == "boaw" else (), every_size, rng)
        for name, count in zip(names, members, strict=True)
    }
    cv, test = (
        [getattr(chosen, key).mean(axis=0) for _, chosen, _ in streams.values()]
        for key in ("cv", "test")
    )
    keys = [f"weight.{name}" for name in names]
    trials = [
        _trial(dict(zip(keys, w, strict=True)), task.score(targets, fuse(cv, w)))
        for w in (candidate_weights(len(names))[:70] if len(names) > 1 else [])
    ]
    weights = list(_best(trials).params.values()) if trials else [1.0]
    changes = {f"streams.{name}.encoder": "summary" for name in names[1:]}
    owners = np.array(training.speakers)
    held_out = [np.isin(owners, [u.speaker for u in sets[0]])] if dev else _groups(owners)
    return Results(
        settings=load_settings(
            "classic", changes={"task": task.kind, "search.rule": "best", **changes}
        ),
        training=training,
        folds=[Fold(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in held_out],
        model=Model(heads={"label": head}, frontends={}, widths={}),
        streams={n: StreamResult(w, *streams[n]) for n, w in zip(names, weights, strict=True)},
        fusion_trials=trials,
        cv=Predictions(decision, sets[0], Answers(fuse(cv, weights))),
        test=Predictions(decision, sets[1], Answers(_fused(test, weights))),
    )


def with_decision(results, **fields):
    decision = results.decision.model_copy(update=fields)
    sets = {key: replace(getattr(results, key), decision=decision) for key in ("cv", "test")}
    return replace(results, model=results.model.with_head(decision=decision), **sets)


def with_outputs(predictions, outputs):
    return replace(predictions, answers=Answers(outputs))


def _fused(outputs, weights):
    return np.tensordot(weights, outputs, 1)


def _groups(owners):
    names = np.unique(owners)
    return [np.isin(owners, names[start::10]) for start in range(min(10, len(names)))]


def _trial(params, score, **more):
    return Trial(params=params, score=score, merit=score, **more)


def _best(trials):
    return max(trials, key=lambda trial: round(trial.score, 12))


def _stream(task, sets, count, sizes, every_size, rng):
    targets = task.targets([u.label for u in sets[0]])
    member = Member.model_construct(pooler=Summary(row=0))
    trials, points = [], {}
    for size, C in product(sizes or [None], task.complexities[:5]):
        params = {"N": size, "C": C} if size else {"C": C}
        skill = 1 + np.log2(size or 256) / 8 - abs(np.log10(C) + 3) / 6
        cv, test = (_outputs(task, utterances, count, skill, rng) for utterances in sets)
        scores = tuple(task.score(targets, outputs) for outputs in cv[:3])
        score = task.score(targets, cv[:3].mean(axis=0))
        trials.append(_trial(params, score, member_scores=scores))
        points[size, C] = EnsembleResult(params, [member] * count, cv, test, range(count))
    groups = [[t for t in trials if t.params["N"] == size] for size in sizes if every_size]
    shortlist = [_best(group).params for group in groups or [trials]]
    finalists = [points[params.get("N"), params["C"]] for params in shortlist]
    chosen = max(finalists, key=lambda each: round(task.score(targets, each.cv.mean(axis=0)), 12))
    return trials, chosen, finalists


def _outputs(task, utterances, count, skill, rng):
    regression = isinstance(task, Regression)
    filler = "0" if regression else task.classes[0]
    targets = task.targets([u.label or filler for u in utterances])
    truth = targets[:, None] if regression else np.eye(len(task.classes))[targets]
    noise = rng.normal(size=truth.shape) + 0.7 * rng.normal(size=(count, *truth.shape))
    if regression:
        return truth + noise * task.deviation / skill
    odds = np.exp(1.2 * (skill * truth + noise))
    return odds / odds.sum(axis=2, keepdims=True)
