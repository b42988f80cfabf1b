"""Small audio files and manifests, written by other libraries than the ones that read them."""

import csv
import io

import av
import numpy as np
import soundfile


def noise(seed, seconds=0.2, rate=16_000):
    """Samples that 16 bits hold exactly."""
    integers = np.random.default_rng(seed).integers(-9000, 9000, round(seconds * rate))
    return (integers / 2**15).astype(np.float32)


def tones(rate, seconds=1.0):
    time = np.arange(round(rate * seconds)) / rate
    return 0.3 * np.sin(2 * np.pi * 440 * time) + 0.2 * np.sin(2 * np.pi * 1730 * time)


def audio_bytes(samples, rate=16_000, container="WAV", subtype=None):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=container)
    return file.getvalue()


def write_audio(path, samples, rate=16_000, subtype=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, subtype)
    return path


def phone_bytes(samples, container, codec, layout="mono"):
    """Encode ``(n_channels, n_samples)`` at 48 kHz in a format that soundfile lacks."""
    file = io.BytesIO()
    with av.open(file, "w", format=container) as output:
        stream = output.add_stream(codec, rate=48_000, layout=layout)
        packed = np.ascontiguousarray(samples.T, np.float32).reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(packed, "flt", layout)
        frame.sample_rate, frame.pts = 48_000, 0
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def write_silent_flac(path, minutes):
    with soundfile.SoundFile(path, "w", 16_000, 1, "PCM_16") as file:
        for _ in range(minutes):
            file.write(np.zeros(60 * 16_000, np.int16))
    return path


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path


def without(rows, *columns):
    return [{key: value for key, value in row.items() if key not in columns} for row in rows]


def mention(text, *parts):
    """Check that a message, or some warning of a corpus, has all these parts."""
    text = "\n".join(text) if isinstance(text, tuple) else text
    missing = [part for part in parts if part not in text]
    assert not missing, f"{missing} not in:\n{text}"
