"""A speaker's profile, from a few of their clips."""

import logging
from dataclasses import replace
from pathlib import Path

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.cache_limit import using_cache
from boaw_mlops.base.workers import local_workers
from boaw_mlops.corpus.loading import measure
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.speakers import Speaker
from boaw_mlops.errors import InputError
from boaw_mlops.learning.decision import OK
from boaw_mlops.model.inputs import require_one_speaker
from boaw_mlops.model.model import Model
from boaw_mlops.tracking.loading import load_model
from boaw_mlops.workflow.listing import Input, list_inputs
from boaw_mlops.workflow.prediction import FeatureTables, answer, with_features

log = logging.getLogger(__name__)


@using_cache()
def enrol(
    model: Model | Path | str,
    *inputs: "Input",
    sample_rate: float | None = None,
    data: DataSettings | None = None,
    features: FeatureTables | None = None,
    jobs: int | None = None,
) -> str:
    """Give the profile of the one speaker in these inputs, which are as for `predict`.

    Labels are used where the inputs have them, and make the profile better.
    """
    data, cache = data or DataSettings(), Cache.default()
    with list_inputs(inputs, data, sample_rate) as listing, local_workers(jobs) as workers:
        require_one_speaker(utterance.speaker for utterance in listing.utterances)
        model = with_features(model if isinstance(model, Model) else load_model(model), features)
        profiles = model.profiles()
        clips = measure(listing.utterances, cache, workers, skip_bad=data.skip_bad)
        if not clips:
            raise InputError("There is no audio to enrol.")
        alone = [replace(clip, who=Speaker()) for clip in clips]
        (answers,) = answer(model, alone, cache, workers).values()
    profile = profiles.write(answers, [clip.label for clip in clips])
    assert answers.status is not None  # A model with profiles also screens.
    for clip, status in zip(clips, answers.status, strict=True):
        if status != OK:
            log.warning("Left out %s, which is %s.", clip.place, status)
    return profile
