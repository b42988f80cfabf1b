"""A model's answers for audio files, folders and manifests."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from boaw_mlops.cache import Cache
from boaw_mlops.corpus.loading import list_audio, measure
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.frontends.extraction import extract
from boaw_mlops.model.predictor import Model
from boaw_mlops.tracking.flavor import load_model
from boaw_mlops.workers import Workers, local_workers


def predict(
    model: Model | Path | str,
    *inputs: Path | str,
    data: DataSettings | None = None,
    cluster_speakers: bool = False,
    features: Path | str | None = None,
    jobs: int | None = None,
) -> pd.DataFrame:
    """Give ``file``, then the model's columns, with one row for each utterance, in order.

    A model trained with speaker scaling uses a manifest's speakers, or with `cluster_speakers`
    finds them. A model trained on the user's own features needs their table as `features`.
    """
    data = data or DataSettings()
    listed = [utterance for source in inputs for utterance in list_audio(Path(source), data)]
    model = with_features(model if isinstance(model, Model) else load_model(model), features)
    if cluster_speakers and not model.by_speaker:
        raise InputError(
            "This model was trained without --speaker-scaling, so it has no use for speakers. "
            "Leave out --cluster-speakers."
        )
    cache = Cache.default()
    with local_workers(jobs) as workers:
        utterances = measure(listed, cache, workers, skip_bad=data.skip_bad)
        if not utterances:
            raise InputError("There is no audio to predict for.")
        answers = answer(model, utterances, cache, workers, cluster_speakers=cluster_speakers)
    answers.insert(0, "file", [utterance.file for utterance in utterances])
    if any(utterance.start is not None or utterance.end is not None for utterance in utterances):
        answers[["start", "end"]] = np.array([(u.start, u.end) for u in utterances], dtype=float)
    return answers


def with_features(model: Model, features: Path | str | None) -> Model:
    """Give the model with its streams of the user's features read from another table, if any."""
    if features is None:
        if model.tables:  # Its own table could answer for other audio with the same file names.
            raise InputError(
                "This model was trained on a table of your features. Give the table for this "
                "audio with --features."
            )
        return model
    if not model.tables:
        raise InputError("This model was not trained on a feature table. Leave out --features.")
    tables = {n: t.model_copy(update={"path": Path(features)}) for n, t in model.tables.items()}
    return model.model_copy(update={"frontends": model.frontends | tables})


def answer(
    model: Model,
    utterances: Sequence[Utterance],
    cache: Cache,
    workers: Workers,
    *,
    cluster_speakers: bool = False,
) -> pd.DataFrame:
    """Give the model's table for measured utterances, extracting in parallel through the cache."""
    frontends = model.needed_frontends(cluster_speakers=cluster_speakers)
    for frontend in frontends.values():
        frontend.check()
    files = extract(utterances, list(frontends.values()), cache, workers)
    frames = {name: file.open() for name, file in zip(frontends, files, strict=True)}
    speakers = [utterance.speaker for utterance in utterances]
    return model.predict_frames(frames, speakers, cluster_speakers=cluster_speakers)
