"""A call whose two sides are joined from the synthetic corpus's test speakers."""

from types import SimpleNamespace

import numpy as np
import soundfile

RATE = 16_000
SECONDS = 14
SIDES = {
    1: {1: "s6_calm_0", 5.5: "s6_excited_0", 11: "s6_tired_0"},
    2: {3: "s7_excited_1", 8: "s7_tired_1"},
}


def write_call(manifest, path):
    """Give the file, and the true starts and ends of each channel's clips."""
    samples = np.random.default_rng(0).normal(0, 0.001, (SECONDS * RATE, 2))
    spans = {}
    for channel, clips in SIDES.items():
        for start, name in clips.items():
            clip, _ = soundfile.read(manifest.parent / f"audio/{name}.wav")
            samples[round(start * RATE) :][: len(clip), channel - 1] += clip
            spans.setdefault(channel, []).append((start, start + len(clip) / RATE))
    soundfile.write(path, samples, RATE)
    return SimpleNamespace(path=path, samples=samples, spans=spans)


def assert_around(answers, spans):
    """Each piece holds its clip, and at most its margin beside it."""
    np.testing.assert_allclose(answers[["start", "end"]], np.add(spans, [-0.1, 0.1]), atol=0.15)
