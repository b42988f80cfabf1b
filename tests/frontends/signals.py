"""Waveforms whose features are known."""

import numpy as np

RATE = 16_000


def noise(seconds, seed=0):
    samples = np.random.default_rng(seed).normal(0, 0.1, round(seconds * RATE))
    return samples.astype(np.float32)


def voice(seconds, hertz, formant=600, seed=0):
    """Harmonics of one pitch under one resonance, over faint noise."""
    harmonics = np.arange(hertz, 4000, hertz)
    gains = 1 / (1 + ((harmonics - formant) / 400) ** 2)
    time = np.arange(round(seconds * RATE)) / RATE
    wave = np.sin(2 * np.pi * time[:, None] * harmonics) @ gains
    return (0.5 * wave / np.abs(wave).max() + 0.01 * noise(seconds, seed)).astype(np.float32)
