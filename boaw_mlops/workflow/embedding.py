"""A table with a vector for each utterance."""

import io
import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.cache_limit import using_cache
from boaw_mlops.base.files import atomic_write
from boaw_mlops.base.spreadsheet import write_csv
from boaw_mlops.base.workers import local_workers
from boaw_mlops.config.settings import Settings, load_settings
from boaw_mlops.corpus.data import Data
from boaw_mlops.corpus.loading import list_audio, measure
from boaw_mlops.corpus.recordings import by_recording, read_recording
from boaw_mlops.errors import InputError
from boaw_mlops.labelling.embedding import Embedder
from boaw_mlops.labelling.table import places
from boaw_mlops.model.model import Model


@using_cache()
def embed(
    data: Data,
    settings: Settings | None = None,
    *,
    model: Model | Path | str | None = None,
    output: Path | str | None = None,
    jobs: int | None = None,
) -> pd.DataFrame:
    """Give ``file``, any times, and a vector for each utterance, in order. It needs no labels.

    The vector is from the encoder in `settings` or, with a `model`, what that model hears.
    It is also written to `output`, a ``.parquet`` or ``.csv`` file.
    """
    settings, cache = settings or load_settings(), Cache.default()
    if path := output and Path(output).expanduser():
        _check_output(path)
    listed = list_audio(data, settings.data)
    with local_workers(jobs) as workers:
        if not (rows := measure(listed, cache, workers, skip_bad=settings.data.skip_bad)):
            raise InputError("There is no usable audio to embed.")
        embedder = _embedder(model, settings)
        columns, positions = embedder.columns(), {id(row): n for n, row in enumerate(rows)}
        vectors = np.empty((len(rows), len(columns)), np.float32)
        order = [row for group in by_recording(rows) for row in group]
        waveforms = (samples for _, samples in read_recording(order))
        work = partial(embedder.vector, cache=cache)
        for row, vector in zip(
            order, workers.stream(work, waveforms, "encoding", "clips"), strict=True
        ):
            vectors[positions[id(row)]] = vector
    table = places(rows).join(pd.DataFrame(vectors, columns=columns))
    if path:
        _write(table, path)
    return table


def _embedder(model: Model | Path | str | None, settings: Settings) -> Embedder:
    if model is None:
        return Embedder.of_settings(settings)
    from boaw_mlops.tracking.loading import load_model

    return Embedder.of_model(model if isinstance(model, Model) else load_model(model))


def _check_output(path: Path) -> None:
    """Replace no file but an earlier table of vectors, whose last columns are numbered."""
    if path.suffix.lower() not in (".parquet", ".csv") or path.is_dir():
        raise InputError(f"Let the name of the output end in .parquet or .csv, unlike {path}.")
    if not (path.exists() and path.stat().st_size):
        return
    try:
        is_csv = path.suffix.lower() == ".csv"
        header = pd.read_csv(path, nrows=0) if is_csv else pyarrow.parquet.read_schema(path).names
    except ValueError:
        header = []
    if not re.fullmatch(r"file,(start,end,)?(channel,)?([\w-]+_\d+,)+", ",".join([*header, ""])):
        raise InputError(f"{path} is no table of vectors, so it is kept. Choose another --output.")


def _write(table: pd.DataFrame, path: Path) -> None:
    with atomic_write(path) as file:
        if path.suffix.lower() == ".parquet":
            table.to_parquet(file, index=False, use_dictionary=False, write_statistics=False)
        else:
            write_csv(table, text := io.TextIOWrapper(file, "utf-8", newline=""))
            text.detach()
