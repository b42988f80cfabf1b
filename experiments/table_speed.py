"""Time feature tables of a million cells against pyarrow only reading them, on one thread."""

import timeit
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow.csv
import pyarrow.parquet
from common import print_table

from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.frontends import FeatureTable

SHAPES = [(160, 1, 6373), (1000, 1, 1024), (11_400, 1, 88), (200, 200, 26)]
"""Utterances, rows of each, and columns."""
ONE_THREAD = pyarrow.csv.ReadOptions(use_threads=False)
FORMATS = {
    "csv": (pd.DataFrame.to_csv, partial(pyarrow.csv.read_csv, read_options=ONE_THREAD)),
    "parquet": (pd.DataFrame.to_parquet, partial(pyarrow.parquet.read_table, use_threads=False)),
}


def milliseconds(work, argument):
    return 1000 * min(timeit.repeat(partial(work, argument), number=1, repeat=5))


def compare(folder, n_utterances, n_frames, n_columns):
    names = [f"audio/{number}.wav" for number in range(n_utterances)]
    values = np.random.default_rng(0).normal(size=(n_utterances * n_frames, n_columns))
    table = pd.DataFrame(values.astype(np.float32)).add_prefix("x")
    table.insert(0, "file", np.repeat(names, n_frames))
    utterances = [Utterance(file=name, path=folder / name) for name in names]
    for suffix, (write, read) in FORMATS.items():
        write(table, path := folder / f"features.{suffix}", index=False)
        ours = milliseconds(FeatureTable(path=path, frames=n_frames > 1).rows_for, utterances)
        yield suffix, f"{ours:.0f} ms ({ours / milliseconds(read, path):.1f})"


def main():
    with TemporaryDirectory() as scratch:
        rows = {" × ".join(map(str, s)): dict(compare(Path(scratch), *s)) for s in SHAPES}
    print_table("Utterances × rows × columns: our time, and its ratio to pyarrow's", rows)


if __name__ == "__main__":
    main()
