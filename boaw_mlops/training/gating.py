"""Fit the gate, which tells audio like the training audio from other sounds."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.records import Array, Values, digest
from boaw_mlops.base.workers import Workers
from boaw_mlops.config.settings import Settings
from boaw_mlops.frontends import FrontEnd, Functionals, Pretrained
from boaw_mlops.frontends.extraction import extract, method_digest
from boaw_mlops.frontends.frames import Frames
from boaw_mlops.learning.averaging import Units
from boaw_mlops.model.screening import Familiarity, Gate
from boaw_mlops.poolers import Summary
from boaw_mlops.training.problem import ORIGINAL, Problem
from boaw_mlops.training.variants import Features
from boaw_mlops.waveform.degradations import Excerpt, other_sound
from boaw_mlops.waveform.preparation import Preparation

_EXAMPLES, _OTHER_SOUNDS = 64, 96
"""The gate learns from up to `_EXAMPLES` each of originals, copies and excerpts."""


def fit_gate(
    settings: Settings, features: Features, problem: Problem, cache: Cache, workers: Workers
) -> Gate | None:
    """Give None if no stream has summaries that are fit for it."""
    if not (settings.decline_unfamiliar and (chosen := _gate_summary(settings))):
        return None
    stream, pooler = chosen
    frontend = settings.streams[stream].frontend

    def summaries(rows: Array) -> Iterator[Array]:
        return (pooler.pool(block) for _, block in features.files[stream].open().blocks(rows))

    # An utterance's other pieces may be a cough, or the noise of a copy.
    main = problem.learnt[problem.rows.by_utterance(problem.learnt).largest()]
    is_copy = problem.rows.variants[main] != ORIGINAL
    whole = np.r_[_spread(main[~is_copy]), _spread(main[is_copy])]
    cut = _spread(problem.utterances)
    # Without excerpts, whatever is shorter than the corpus's clips would seem strange.
    excerpts = [Excerpt(preparation=settings.audio)] * len(cut)
    work = features.variants.source.take(cut).utterances, [frontend], cache, workers
    (file,), pieces = extract(*work, settings.audio, excerpts, features.lengths)
    parts = pooler.pool(file.open())[Units.of(pieces.owners, pieces.seconds).largest()]
    known, origins = np.vstack([*summaries(whole), parts]), np.r_[problem.rows.origins[whole], cut]
    other = _other_sounds(frontend, pooler, settings.audio, cache, workers)
    held_out: list[Array] = []
    for utterances, fold in zip(problem.utterance_folds, problem.folds, strict=True):
        of_fold = Familiarity.fit(known[np.isin(origins, utterances.train)], other)
        held_out += map(of_fold.strangeness, summaries(np.intersect1d(fold.held_out, main)))
    familiarity = Familiarity.fit(known, other).accepting(np.concatenate(held_out))
    return Gate(stream=stream, pooler=pooler, familiarity=familiarity)


def _gate_summary(settings: Settings) -> tuple[str, Summary] | None:
    """Choose a stream, and its summary: the middle block of an encoder, or the functionals."""
    frontends = {name: stream.frontend for name, stream in settings.streams.items()}
    for name, frontend in frontends.items():
        if isinstance(frontend, Pretrained) and not frontend.gives_frames:
            return name, Summary(row=min(frontend.depth // 2, frontend.n_blocks))
    return next(((n, Summary(row=0)) for n, f in frontends.items() if f == Functionals()), None)


def _spread(rows: Array) -> Array:
    return rows[:: -(-len(rows) // _EXAMPLES) or 1]


def _other_sounds(
    frontend: FrontEnd, pooler: Summary, preparation: Preparation, cache: Cache, workers: Workers
) -> Array:
    """Give the summaries of generated sounds, which are the same for every corpus."""

    def compute() -> Values:
        summarise = partial(_other_sound, frontend, preparation)
        own = workers.in_processes() if frontend.in_python else workers
        summaries = own.map(summarise, range(_OTHER_SOUNDS), "extracting features", "other sounds")
        return Values(values=pooler.pool(Frames.of(summaries)))

    key = digest(frontend.identity(), pooler, _OTHER_SOUNDS, method_digest(preparation))
    return cache.get_or_compute("frames", key, Values, compute).values


def _other_sound(frontend: FrontEnd, preparation: Preparation, seed: int) -> Array:
    return frontend.extract(preparation.apply(other_sound(np.random.default_rng(seed))))
