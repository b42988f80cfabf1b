"""What the experiments share. Each takes a folder with one subfolder and manifest per corpus.

They keep their runs in the working directory, as `boaw run` does, so an interrupted experiment
resumes, and `boaw ui` shows its runs.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from boaw_mlops.tracking.connection import download


def corpora_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("corpora", type=manifests, help="holds NAME/manifest.csv for each corpus")
    return parser


def manifests(folder):
    return {path.parent.name: path for path in sorted(Path(folder).glob("*/manifest.csv"))}


def report_table(summary, name):
    with TemporaryDirectory() as scratch:
        return pd.read_csv(download(f"runs:/{summary.run_id}/tables/{name}.csv", Path(scratch)))


def print_table(title, rows, digits=1):
    """Print ``{row: {column: value}}`` as Markdown."""
    table = pd.DataFrame.from_dict(rows, orient="index")
    print(f"\n{title}\n\n| | {' | '.join(table)} |\n|---|{'--:|' * table.shape[1]}")
    for name, values in table.iterrows():
        cells = (
            v if isinstance(v, str) else "" if pd.isna(v) else f"{v:.{digits}f}" for v in values
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def print_uars(title, rows):
    """Print ``{row: {corpus: (cv, test)}}`` in percent, with the mean over the corpora."""
    cells = {}
    for name, scores in rows.items():
        table = 100 * pd.DataFrame(scores, dtype=float)
        table["mean"] = table.mean(axis=1)
        cells[name] = {
            corpus: " / ".join("–" if pd.isna(score) else f"{score:.1f}" for score in pair)
            for corpus, pair in table.items()
        }
    print_table(f"{title} (UAR %, CV / test)", cells)
