"""How often 100 clips signal drift: of a model's own test speakers, and of other corpora.

    python experiments/drift.py CORPORA emodb4=MODEL nemo=MODEL

A model's name is that of its corpus. Each draw goes through a server's monitor, so it counts the
last 100 pieces. A set with fewer than 100 clips is drawn from with replacement.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import boaw_mlops
from boaw_mlops.base.workers import local_workers
from boaw_mlops.corpus.audio import decode
from boaw_mlops.model.drift import DriftMonitor

CLIPS, DRAWS = 100, 200


def residuals(model, corpus, rows, workers):
    """Give each clip's, with a row for each of its pieces."""

    def of_clip(file):
        seen = []
        model.answer_waveforms([decode(corpus / file)], observe=seen.append)
        return seen

    return workers.map(of_clip, rows["file"].tolist(), corpus.name)


def levels(model, clips, rng):
    for _ in range(DRAWS):
        monitor = DriftMonitor(model.reference, recent=True)
        for clip in rng.choice(len(clips), CLIPS, replace=len(clips) < CLIPS):
            for pieces in clips[clip]:
                monitor.observe(pieces)
        yield monitor.level()


def sets(name, model, corpora, others, workers):
    rows = pd.read_csv(corpora / name / "manifest.csv").query("split == 'test'").reset_index()
    own = residuals(model, corpora / name, rows, workers)
    yield "test speakers", own
    for column in "label", "speaker":
        for value, part in rows.groupby(column):
            if len(part) >= 20:
                yield f"only {column} {value}", [own[row] for row in part.index]
    for other in sorted(set(others) - {name}):
        rows = pd.read_csv(corpora / other / "manifest.csv").sample(300, random_state=0)
        yield other, residuals(model, corpora / other, rows, workers)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("models", nargs="+", metavar="CORPUS=MODEL")
    parser.add_argument("--others", nargs="+", default=["emodb4", "nemo", "baved", "ocean"])
    options, rng = parser.parse_args(), np.random.default_rng(0)
    print(
        "| model | audio | clips | draws with drift | lowest level | highest |\n" + "|---" * 6 + "|"
    )
    with local_workers() as workers:
        for name, _, uri in (text.partition("=") for text in options.models):
            model = boaw_mlops.load_model(uri)
            for title, clips in sets(name, model, options.corpora, options.others, workers):
                found = np.array(list(levels(model, clips, rng)))
                figures = f"{np.mean(found > 1):.0%} | {found.min():.2f} | {found.max():.2f}"
                print(f"| {name} | {title} | {len(clips)} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
