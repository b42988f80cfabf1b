"""A small synthetic corpus for the demo. Its "speech" is sung vowels, and says nothing about
how well the method works on people."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from boaw_mlops.base.files import atomic_write
from boaw_mlops.base.records import Array
from boaw_mlops.corpus.audio import SAMPLE_RATE, to_wav


class Style(NamedTuple):
    pitch: float
    """Relative to the speaker's own."""
    tilt: float
    """How fast the harmonics fall off."""
    syllables_per_second: float


STYLES = {
    "calm": Style(1.0, 1.3, 4.0),
    "excited": Style(1.3, 0.9, 5.5),
    "tired": Style(0.9, 1.7, 3.0),
}
_VOWEL_FORMANTS = np.array([[730, 1090], [270, 2290], [300, 870], [530, 1840], [570, 840]])


def write_corpus(
    folder: Path, *, speakers: int = 10, clips: int = 4, styles: Mapping[str, Style] = STYLES
) -> Path:
    """Write `clips` files for each speaker and style, and give the manifest's path."""
    rng = np.random.default_rng(0)
    rows = [("file", "label", "speaker", "split")]
    for speaker in range(speakers):
        pitch, tract = rng.uniform(100, 220), rng.uniform(0.9, 1.15)
        split = "test" if speaker >= 0.7 * speakers else "train"
        for label, style in styles.items():
            for clip in range(clips):
                name = f"audio/s{speaker}_{label}_{clip}.wav"
                with atomic_write(folder / name) as file:
                    file.write(to_wav(_utterance(pitch, tract, style, rng)))
                rows.append((name, label, f"s{speaker}", split))
    manifest = folder / "manifest.csv"
    with manifest.open("w", newline="", encoding="utf-8") as table:
        csv.writer(table).writerows(rows)
    return manifest


def _utterance(pitch: float, tract: float, style: Style, rng: np.random.Generator) -> Array:
    pitch_ratio, tilt, rate = np.array(style) * rng.normal(1, 0.1, 3)
    time = np.arange(int(rng.uniform(0.8, 1.3) * SAMPLE_RATE)) / SAMPLE_RATE
    f0 = pitch * pitch_ratio * (1 + 0.05 * np.sin(2 * np.pi * (time + rng.random())))
    syllable = (time * rate).astype(int)
    vowels = tract * rng.choice(_VOWEL_FORMANTS, syllable[-1] + 1)
    harmonics = np.arange(1, 17)
    distance = harmonics[:, None, None] * f0.mean() - vowels
    gains = (0.2 + np.exp(-((distance / 150) ** 2)).sum(axis=2)) / harmonics[:, None] ** tilt
    phase = 2 * np.pi * np.cumsum(f0) / SAMPLE_RATE
    voice = (gains[:, syllable] * np.sin(harmonics[:, None] * phase)).sum(axis=0)
    voice *= np.sin(np.pi * time * rate) ** 2 * rng.uniform(0.2, 0.5) / np.abs(voice).max()
    return np.asarray(voice + rng.normal(0, 0.003, len(time)), dtype=np.float32)
