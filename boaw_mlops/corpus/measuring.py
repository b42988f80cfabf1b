"""Decoding every utterance once, to learn its digests and length or what is wrong with it."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from zlib import crc32

import av
import numpy as np

from boaw_mlops.base.cache import Cache, Entry
from boaw_mlops.base.provenance import code_digest
from boaw_mlops.base.records import Array, Record, digest, file_digest
from boaw_mlops.base.workers import Workers
from boaw_mlops.corpus.audio import MAX_SECONDS, SAMPLE_RATE, Format
from boaw_mlops.corpus.findings import Fault, Findings
from boaw_mlops.corpus.fingerprints import examine
from boaw_mlops.corpus.recordings import PastTheEndError, by_recording, cut_recording
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError

_CHUNKS_PER_FOLDER = 64
"""A chunk of files has one cache entry. An entry for each file would cost as much as decoding."""
WORTH_PROCESSES = 1000
"""Threads measure fewer files than this sooner, because processes take time to start."""
_SILENT_RANGE = 2**-13
"""Four steps of 16-bit audio, which covers dither."""

MISSING = Fault(
    "Missing files",
    "Correct the paths, or say where they start with --audio-root.",
    skippable=True,
)
UNUSABLE = Fault("Unusable audio", "Repair or remove these.", skippable=True)
_MISPLACED = Fault(
    "Segments that do not fit their recording",
    "If the times count samples or milliseconds, pass --time-unit samples or --time-unit ms. "
    "If the files are already cut, ignore the times with --start-column '' --end-column ''.",
    skippable=True,
)


class _Measurement(Record):
    digest: str
    fingerprint: str
    recording: str
    seconds: float
    format: Format
    bandwidth: int
    silent: bool


class _Measurements(Record):
    recordings: dict[str, list[_Measurement]]
    """By the digest of a file's content and of the segments that were asked for."""


_Outcome = _Measurement | tuple[Fault, str]
_Chunk = tuple[str, list[list[Utterance]]]


def measure_all(
    utterances: Sequence[Utterance],
    cache: Cache,
    workers: Workers,
    findings: Findings,
    *,
    fingerprints: bool = True,
) -> list[Utterance]:
    """Measure, in the given order. Bad audio goes to `findings`, and stays without a digest.

    Without `fingerprints`, it may leave out fingerprint and bandwidth, which only audits need.
    """
    chunks = defaultdict(list)
    for group in by_recording([u for u in utterances if not u.skipped]):
        folder, name = os.path.split(os.fsencode(group[0].path))
        chunks[folder.hex(), crc32(name) % _CHUNKS_PER_FOLDER].append(group)
    keys = [digest(code_digest("corpus"), av.__version__, name) for name in chunks]
    keyed = list(zip(keys, chunks.values(), strict=True))
    new = sum(len(groups) for key, groups in keyed if not Entry(cache.path("audio", key)).exists())
    workers = workers.in_processes(worth_starting=new > WORTH_PROCESSES)
    work = partial(_measure_chunk, cache, fingerprints)
    results = workers.map(work, keyed, "checking the audio", "clips", lambda c: sum(map(len, c[1])))
    rows = (utterance for groups in chunks.values() for utterance in chain(*groups))
    outcomes = dict(zip(map(id, rows), chain(*results), strict=True))
    # Where most times are wrong, the rest fit by chance, and skipping would keep just those.
    misplaced = sum(isinstance(o, tuple) and o[0] == _MISPLACED for o in outcomes.values())
    if findings.skip_bad and misplaced > max(1, sum(u.start is not None for u in utterances) / 2):
        findings.problem(f"Most segments do not fit their recording. {_MISPLACED.remedy}")
    measured = []
    for utterance in utterances:
        if utterance.skipped:
            measured.append(utterance)
        elif isinstance(outcome := outcomes[id(utterance)], _Measurement):
            measured.append(replace(utterance, **vars(outcome)))
        elif workers.remote and outcome[0] == MISSING and os.path.isfile(utterance.path):  # noqa: PTH113
            raise InputError(
                f"A Dask worker does not see {utterance.path}. Keep the audio in a folder that is "
                "mounted under the same path here and on every worker."
            )
        else:
            findings.fault(outcome[0], utterance.row, f"{utterance.place}: {outcome[1]}")
            measured.append(replace(utterance, digest=""))
    return measured


def _measure_chunk(cache: Cache, fingerprints: bool, chunk: _Chunk) -> list[_Outcome]:
    key, groups = chunk
    stored = cache.get("audio", key, _Measurements) or _Measurements(recordings={})
    known = dict(stored.recordings)
    outcomes = [o for group in groups for o in _measure_recording(group, known, fingerprints)]
    if known != stored.recordings:
        cache.put("audio", key, _Measurements(recordings=known))
    return outcomes


def _measure_recording(
    group: list[Utterance], known: dict[str, list[_Measurement]], fingerprints: bool
) -> Sequence[_Outcome]:
    """Look the recording up in `known`, or measure it and, if it has no fault, add it there."""
    path = group[0].path
    # Path.is_file raises for a name that is too long, and opening a named pipe would hang.
    if not os.path.isfile(path):  # noqa: PTH113
        return [(MISSING, f"tried {path}")] * len(group)
    try:
        content = file_digest(path)
    except OSError as error:
        return [(UNUSABLE, f"The file cannot be read: {error.strerror}.")] * len(group)
    key = digest(content, [(u.start, u.end, u.channel) for u in group])
    if key in known and (known[key][0].bandwidth or not fingerprints):
        return known[key]
    outcomes = [
        _fault(u, cut) if isinstance(cut, InputError) else _measure(*cut, content, fingerprints)
        for u, cut in zip(group, cut_recording(group), strict=True)
    ]
    segments = [outcome for outcome in outcomes if isinstance(outcome, _Measurement)]
    if len(segments) == len(group):
        known[key] = segments
    return outcomes


def samples_digest(samples: Array) -> str:
    return hashlib.sha256(samples.data).hexdigest()[:32]


def _fault(utterance: Utterance, error: InputError) -> tuple[Fault, str]:
    too_long = (utterance.end or 0) - (utterance.start or 0) > MAX_SECONDS
    return _MISPLACED if too_long or isinstance(error, PastTheEndError) else UNUSABLE, str(error)


def _measure(samples: Array, stored: Format, recording: str, fingerprints: bool) -> _Measurement:
    silent = bool(np.ptp(samples) <= _SILENT_RANGE)
    fingerprint, bandwidth = examine(samples) if fingerprints else ("", 0)
    return _Measurement(
        digest=samples_digest(samples),
        fingerprint="" if silent else fingerprint,
        recording=recording,
        seconds=len(samples) / SAMPLE_RATE,
        format=stored,
        bandwidth=bandwidth,
        silent=silent,
    )
