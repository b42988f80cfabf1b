"""Several targets, raters and groups, on a corpus with votes.csv beside its manifest.

`clips` times models on the test clips. `votes` asks whether the raters' disagreement helps.
`groups` simulates the groups' intervals, and needs no corpus.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_table

import boaw_mlops
from boaw_mlops.base.cache import Cache
from boaw_mlops.base.workers import local_workers, one_blas_thread
from boaw_mlops.learning.breakdown import Breakdown
from boaw_mlops.learning.metrics import pearson, spearman
from boaw_mlops.learning.tasks import Classification, Regression
from boaw_mlops.training.variants import Extractor, Variants
from boaw_mlops.workflow.checking import plan_job

SCALES = [f"{name}:regression" for name in ("fluency", "accuracy", "prosodic", "total")]


def clips(manifest, uris):
    """Ask the models in turn, so that a busy machine slows them alike."""
    models, times = {uri: boaw_mlops.load_model(uri) for uri in uris}, []
    with one_blas_thread:
        for file in pd.read_csv(manifest).query("split == 'test'")["file"][::10]:
            times.append({})
            for uri, model in models.items():
                start = time.process_time()
                model.predict(manifest.parent / file)
                times[-1][uri] = 1000 * (time.process_time() - start)
    means = pd.DataFrame(times)[1:].mean()
    print_table("A clip", {uri: {"CPU ms": mean} for uri, mean in means.items()})


def votes(manifest):
    """Score ridge regression on the encoder's summaries in nested CV, against the mean vote."""
    changes = {"data.target": SCALES, "data.votes": True}
    settings, cache = boaw_mlops.load_settings("pretrained", changes=changes), Cache.default()
    with local_workers(None) as workers:
        plan = plan_job(manifest.with_name("votes.csv"), settings, cache, workers)
        pinned = {name: stream.pinned() for name, stream in plan.settings.streams.items()}
        extractor = Extractor(settings.model_copy(update={"streams": pinned}), cache, workers)
        features = extractor.cut_like(plan.training, Variants.of(plan.training))
    pieces = pd.DataFrame([rows[4:9:2].ravel() for rows in features.frames()["pretrained"]])
    vectors = pieces.groupby(features.pieces.owners).mean().to_numpy(float)
    vectors = (vectors - vectors.mean(axis=0)) / vectors.std(axis=0)
    gram, rows = vectors @ vectors.T / vectors.shape[1], {}
    for target in settings.data.tasks:
        each = pd.Series([u.votes[target] for u in plan.training.utterances]).explode()
        summary = each.astype(float).groupby(level=0).agg(["mean", "median", "var"])
        mean, median, spread = summary.to_numpy().T
        ways = {
            "the mean vote": (mean, np.ones(len(mean))),
            "the median vote": (median, np.ones(len(mean))),
            "the mean, weighted by agreement": (mean, 1 / (spread + spread.mean())),
        }
        for name, (labels, weights) in ways.items():
            predicted = nested(gram, labels, weights, [fold.held_out for fold in plan.folds])
            rows.setdefault(name, {})[target] = pearson(mean, predicted)
    print_table("Pearson's r, by what is learnt", rows, digits=3)


def nested(gram, labels, weights, folds):
    def predict(train, test, penalty):
        own = weights[train] / weights[train].mean()
        centre = np.average(labels[train], weights=own)
        system = gram[np.ix_(train, train)] + np.diag(penalty / own)
        return gram[np.ix_(test, train)] @ np.linalg.solve(system, labels[train] - centre) + centre

    predicted = np.zeros(len(labels))
    for test in folds:
        inner = [fold for fold in folds if fold is not test]
        train, scores = np.concatenate(inner), {}
        for penalty in (0.1, 0.3, 1, 3):
            held_out = [predict(np.setdiff1d(train, fold), fold, penalty) for fold in inner]
            scores[penalty] = pearson(labels[train], np.concatenate(held_out))
        predicted[test] = predict(train, test, max(scores, key=scores.get))
    return predicted


def groups(repeats=300, each=10):
    """Draw two equal groups of speakers, who differ in their labels and in their errors."""
    rng, rows = np.random.default_rng(0), {}

    def numbers(n):
        def varying(between, within):
            return rng.normal(0, between, n).repeat(each) + rng.normal(0, within, n * each)

        targets = varying(0.8, 0.6)
        return targets, (targets + varying(0.5, 0.5))[:, None]

    def classes(n):
        targets, recalls = np.arange(n * each) % 2, rng.beta(7.5, 2.5, n).repeat(each)
        return targets, np.eye(2)[np.where(rng.random(n * each) < recalls, targets, 1 - targets)]

    many = numbers(200_000)
    cases = {
        "UAR": (classes, Classification.of("ab"), 0.75),
        "Spearman": (numbers, Regression(mean=0, deviation=1), spearman(many[0], many[1][:, 0])),
    }
    for n in (6, 12, 25):
        values = ["a"] * n * each + ["b"] * n * each
        speakers = [str(row // each) for row in range(len(values))]
        row = rows[f"{n} speakers in a group"] = {}
        for name, (draw, task, truth) in cases.items():
            found = [Breakdown.of(values, task, *draw(2 * n), speakers) for _ in range(repeats)]
            covered = [s.low <= truth <= s.high for own in found for s in own.scores.values()]
            row[f"{name}: covered"] = 100 * np.mean(covered)
            row[f"{name}: false gaps"] = 100 * np.mean([own.gap is not None for own in found])
    print_table("Intervals and gaps (%)", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["clips", "votes", "groups"])
    parser.add_argument("manifest", type=Path, nargs="?")
    parser.add_argument("models", nargs="*")
    arguments = parser.parse_args()
    match arguments.study:
        case "clips":
            clips(arguments.manifest, arguments.models)
        case "votes":
            votes(arguments.manifest)
        case "groups":
            groups()
