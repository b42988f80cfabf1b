"""Measure what profiles and speaker scaling give, on models trained with --speaker-scaling."""

import argparse
from collections import defaultdict

import numpy as np
import pandas as pd
from common import manifests, print_table

import boaw_mlops
from boaw_mlops.base.cache import Cache
from boaw_mlops.base.workers import local_workers
from boaw_mlops.frontends.extraction import extract
from boaw_mlops.model.tables import answer_table

ENROLLED, DRAWS = 8, 20


def uar(truth, labels):
    return 100 * pd.Series(np.asarray(truth) == np.asarray(labels)).groupby(truth).mean().mean()


def features_of(model, utterances):
    """Give the first arguments of `Model.answer`."""
    frontends = model.needed_frontends(cluster_speakers=False)
    with local_workers() as workers:
        work = utterances, list(frontends.values()), Cache.default(), workers
        files, pieces = extract(*work, model.preparation, lengths=model.lengths)
    return {name: file.open() for name, file in zip(frontends, files, strict=True)}, pieces


def labels_of(model, *arguments):
    return answer_table(model.heads, model.answer(*arguments))["label"]


def scaling(model, features, truth, speakers):
    """A speaker with one class is a test speaker's clips of one label."""
    unguarded = model.head.speaker_scaling.model_copy(update={"guarded": False})
    careless = model.with_head(speaker_scaling=unguarded)
    cases = {"mixed": list(speakers), "one class": list(speakers + " " + truth)}
    scores = {"each utterance alone": uar(truth, labels_of(model, *features))}
    for case, names in cases.items():
        for rule, each in (("", model), (", everyone scaled", careless)):
            scores[case + rule] = uar(truth, labels_of(each, *features, names))
    return scores


def profiles(model, features, truth, speakers):
    """Enrol each speaker on random clips, and score the others."""
    (alone,), plain = model.answer(*features).values(), labels_of(model, *features)
    rng, found = np.random.default_rng(0), defaultdict(list)
    for speaker in np.unique(speakers):
        own = np.flatnonzero(speakers == speaker)
        for _ in range(DRAWS if len(own) >= 2 * ENROLLED else 0):
            enrolled, rest = np.split(rng.permutation(own), [ENROLLED])
            found["truth"] += list(truth[rest])
            found["no profile"] += list(plain[rest])
            for case, labels in (("labelled", list(truth[enrolled])), ("unlabelled", ())):
                offset = model.read_profiles(
                    model.head.profiles().write(alone.take(enrolled), labels)
                )
                found[case] += list(labels_of(model, *features, (), offset)[rest])
    scored = np.array(found.pop("truth"))
    return {case: uar(scored, labels) for case, labels in found.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=manifests, help="holds NAME/manifest.csv for each corpus")
    parser.add_argument("models", nargs="+", metavar="CORPUS=MODEL")
    arguments, tables = parser.parse_args(), defaultdict(dict)
    for name, uri in (text.split("=") for text in arguments.models):
        model = boaw_mlops.load_model(uri)
        test = boaw_mlops.check(arguments.corpora[name]).only("test")
        known = [np.array(x, object) for x in (test.labels, test.speakers)]
        known.insert(0, features_of(model, test.utterances))
        for measure in (scaling, profiles):
            tables[measure.__name__][name] = measure(model, *known)
    for title, columns in tables.items():
        table = pd.DataFrame(columns)
        print_table(f"{title}: test UAR %", table.assign(mean=table.mean(axis=1)).to_dict("index"))


if __name__ == "__main__":
    main()
