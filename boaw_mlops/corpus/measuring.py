"""Decoding every utterance once, to learn its digests and length or what is wrong with it."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import av
import numpy as np

from boaw_mlops.cache import Cache
from boaw_mlops.corpus.audio import SAMPLE_RATE, Format, Samples
from boaw_mlops.corpus.findings import Fault, Findings
from boaw_mlops.corpus.fingerprints import bandwidth, fingerprint
from boaw_mlops.corpus.recordings import by_recording, cut_recording
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.provenance import code_digest
from boaw_mlops.records import Array, Record, digest, file_digest
from boaw_mlops.workers import Workers

_FILES_PER_TASK = 32
_SILENT_RANGE = 2**-13
"""Four steps of 16-bit audio, which covers dither."""

_MISSING = Fault(
    "Missing files",
    "Correct the paths, or say where they start with --audio-root.",
    skippable=True,
)
_UNUSABLE = Fault("Unusable audio", "Repair or remove these.", skippable=True)


class _Measurement(Record):
    digest: str
    fingerprint: str
    recording: str
    seconds: float
    format: Format
    bandwidth: int
    silent: bool


class _Measurements(Record):
    segments: list[_Measurement]


_Outcome = _Measurement | tuple[Fault, str]


def measure_all(
    utterances: Sequence[Utterance], cache: Cache, workers: Workers, findings: Findings
) -> list[Utterance]:
    """Measure, in the given order. Bad audio goes to `findings`, and stays without a digest."""
    groups = by_recording(utterances)
    size = max(1, min(_FILES_PER_TASK, len(groups) // _FILES_PER_TASK))
    chunks = [groups[i : i + size] for i in range(0, len(groups), size)]
    results = workers.map(partial(_measure_chunk, cache), chunks, "Checking audio")
    outcomes = dict(zip(map(id, chain(*groups)), chain(*results), strict=True))
    measured = []
    for utterance in utterances:
        outcome = outcomes[id(utterance)]
        if isinstance(outcome, _Measurement):
            measured.append(replace(utterance, **vars(outcome)))
        else:
            findings.fault(outcome[0], utterance.row, f"{utterance.place}: {outcome[1]}")
            measured.append(replace(utterance, digest=""))
    return measured


def _measure_chunk(cache: Cache, groups: list[list[Utterance]]) -> list[_Outcome]:
    return [outcome for group in groups for outcome in _measure_recording(cache, group)]


def _measure_recording(cache: Cache, group: list[Utterance]) -> Sequence[_Outcome]:
    path = group[0].path
    # Path.is_file raises for a name that is too long, and opening a named pipe would hang.
    if not os.path.isfile(path):  # noqa: PTH113
        return [(_MISSING, f"tried {path}")] * len(group)
    try:
        content = file_digest(path)
    except OSError as error:
        return [(_UNUSABLE, f"The file cannot be read: {error.strerror}.")] * len(group)
    segments_asked = [(u.start, u.end, u.channel) for u in group]
    key = digest(code_digest("corpus"), av.__version__, content, segments_asked)
    if known := cache.get("audio", key, _Measurements):
        return known.segments
    outcomes: list[_Outcome] = [
        (_UNUSABLE, str(cut)) if isinstance(cut, InputError) else _measure(*cut, content)
        for cut in cut_recording(group)
    ]
    segments = [outcome for outcome in outcomes if isinstance(outcome, _Measurement)]
    if len(segments) == len(group):
        cache.put("audio", key, _Measurements(segments=segments))
    return outcomes


def samples_digest(samples: Array) -> str:
    return hashlib.sha256(samples.data).hexdigest()[:32]


def _measure(samples: Samples, stored: Format, recording: str) -> _Measurement:
    silent = bool(np.ptp(samples) <= _SILENT_RANGE)
    return _Measurement(
        digest=samples_digest(samples),
        fingerprint="" if silent else fingerprint(samples),
        recording=recording,
        seconds=len(samples) / SAMPLE_RATE,
        format=stored,
        bandwidth=bandwidth(samples),
        silent=silent,
    )
