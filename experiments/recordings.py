"""Score models on recordings that are made from their test clips, but are unlike them.

The clips are joined, repeated, put after another sound, or put over hum and rumble. Nothing here
comes from the code that makes training copies.
"""

import argparse
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from common import manifests, print_table
from scipy import signal
from sklearn.metrics import recall_score

import boaw_mlops
from boaw_mlops.base.workers import cores, one_blas_thread
from boaw_mlops.corpus.audio import SAMPLE_RATE, decode

CLIPS_A_ROW = 900
"""About so many clips are joined for each score, and at least one recording for each speaker and
class."""
MOST_SINGLE = 400


def silence(seconds):
    return np.zeros(round(seconds * SAMPLE_RATE))


def at_level(sound, speech, decibels):
    return sound * speech.std() / sound.std() * 10 ** (decibels / 20)


def tone(rng):
    return np.sin(2 * np.pi * rng.uniform(400, 1400) * np.arange(8000) / SAMPLE_RATE)


def cough(rng):
    """A burst of air through three resonances, and a second, weaker one with some voice."""
    time = np.arange(int(rng.uniform(0.3, 0.5) * SAMPLE_RATE)) / SAMPLE_RATE
    voice = signal.sawtooth(2 * np.pi * rng.uniform(180, 300) * (time - 0.3 * time**2))
    air = rng.normal(size=len(time))
    source = air * np.exp(-time / 0.07) + (air + voice) / 3 * np.exp(-(((time - 0.22) / 0.05) ** 2))
    resonances = rng.uniform([400, 1200, 2300], [700, 1800, 3200])
    return sum(signal.lfilter(*signal.iirpeak(f, 3, SAMPLE_RATE), source) for f in resonances)


def word(clips, rng):
    """The loudest 0.8 s of a clip from another corpus."""
    clip = clips[rng.integers(len(clips))]
    energy = signal.fftconvolve(clip**2, np.ones(12_800), "valid")
    return clip[energy.argmax() :][:12_800]


def hum(length, rng):
    phase = 2 * np.pi * rng.choice([50, 60]) * np.arange(length) / SAMPLE_RATE
    return sum(np.sin(k * phase + rng.uniform(0, 7)) / k for k in range(1, 9))


def rumble(length, rng):
    brown = signal.lfilter([1], [1, -0.995], rng.normal(size=length))
    return signal.sosfilt(signal.butter(4, 120, fs=SAMPLE_RATE, output="sos"), brown)


def after(sound, gap, x, rng):
    return np.r_[at_level(sound(rng), x, 12), silence(gap), x]


def over(sound, x, rng):
    padded = np.r_[silence(1.5), x, silence(1.5)]
    return padded + at_level(sound(len(padded), rng), x, 0)


def changes(words):
    return {
        "The same clips alone": lambda x, _: x,
        "One clip, 3 times": lambda x, _: np.tile(x, 3),
        "One clip, 8 times": lambda x, _: np.tile(x, 8),
        "After a tone and a pause": partial(after, tone, 0.5),
        "Straight after a tone": partial(after, tone, 0),
        "After a cough": partial(after, cough, 0.5),
        "After a louder word": partial(after, partial(word, words), 0.5),
        "Over hum, with pauses": partial(over, hum),
        "Over rumble, with pauses": partial(over, rumble),
    }


def joined(clips, count, pauses, rng):
    """Give recordings that are weighted like the clips of their speaker and class."""
    for (_, label), own in clips.groupby(["speaker", "label"]):
        repeats = max(1, round(CLIPS_A_ROW / count * len(own) / len(clips)))
        for _ in range(repeats):
            drawn = own["audio"].sample(count, replace=True, random_state=rng)
            parts = [part for x in drawn for part in (x, silence(pauses * rng.uniform(0.3, 1.5)))]
            yield np.concatenate(parts), label, len(own) / repeats


def uar(model, recordings):
    def answer(x):
        return model.predict(x / max(1, np.abs(x).max()), sample_rate=SAMPLE_RATE)["label"][0]

    audio, labels, weights = zip(*recordings, strict=True)
    with one_blas_thread, ThreadPoolExecutor(cores()) as threads:
        given = list(threads.map(answer, audio))
    classes = sorted(set(labels))
    return 100 * recall_score(labels, given, labels=classes, average="macro", sample_weight=weights)


def read(manifest):
    test = boaw_mlops.check(manifest).only("test")
    audio = [decode(utterance.path) for utterance in test.utterances]
    return pd.DataFrame({"speaker": test.speakers, "label": test.labels, "audio": audio})


def scores(model, clips, words, rows):
    rng = np.random.default_rng(0)
    if "joined" in rows:
        yield "Single clips", uar(model, [(c.audio, c.label, 1) for c in clips.itertuples()])
        for count in (2, 3, 7, 40):
            for pauses in (False, True):
                name = f"{count} joined{', with pauses' * pauses}"
                yield name, uar(model, joined(clips, count, pauses, rng))
    some = clips.sample(min(len(clips), MOST_SINGLE), random_state=0)
    for name, change in changes(words).items():
        if "alone" in name or ("repeated" if "times" in name else "sounds") in rows:
            rng = np.random.default_rng(0)
            yield name, uar(model, [(change(c.audio, rng), c.label, 1) for c in some.itertuples()])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=manifests, help="holds NAME/manifest.csv for each corpus")
    parser.add_argument("models", nargs="+", help="each as CORPUS=MODEL")
    kinds = ["joined", "repeated", "sounds"]
    parser.add_argument("--rows", nargs="+", choices=kinds, default=kinds)
    options, table = parser.parse_args(), defaultdict(dict)
    for corpus, uri in (text.split("=", 1) for text in options.models):
        other = read(options.corpora["nemo" if corpus == "emodb4" else "emodb4"])
        model, clips = boaw_mlops.load_model(uri), read(options.corpora[corpus])
        for name, score in scores(model, clips, list(other["audio"]), options.rows):
            table[name][corpus] = score
    print_table("Test UAR in percent", table)


if __name__ == "__main__":
    main()
