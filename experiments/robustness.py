"""Score registered models on their test splits under recorded noise and rooms, and real codecs.

Needs ffmpeg. None of the degradations here comes from the code that makes training copies.
"""

import argparse
import subprocess
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from common import manifests, print_table
from scipy.signal import fftconvolve

import boaw_mlops
from boaw_mlops.base.workers import one_blas_thread
from boaw_mlops.corpus.audio import SAMPLE_RATE, decode, to_wav

SPEECH_SAMPLE = 100


def ffmpeg(samples, options):
    command = ["ffmpeg", "-loglevel", "error", "-i", "-", *options.split(), "-"]
    return decode(subprocess.check_output(command, input=to_wav(samples)))


def conditions(noises, rooms):
    def noisy(x, rng):
        noise = np.resize(noises[rng.integers(len(noises))], len(x))
        return x + noise * x.std() / (noise.std() or 1) / 10**0.5

    def in_a_room(x, rng):
        wet = fftconvolve(x, rooms[rng.integers(len(rooms))])[: len(x)]
        return wet * x.std() / wet.std()

    def hissing(x, rng):
        return np.r_[rng.normal(0, 0.002, SAMPLE_RATE), x, rng.normal(0, 0.002, SAMPLE_RATE)]

    phone = "-af highpass=300,lowpass=3400 -ar 8000 -c:a pcm_mulaw -f au"
    return {
        "clean": lambda x, _: x,
        "20 dB quieter": lambda x, _: np.round(x * 3276.8) / 32768,
        "1 s of hiss at each end": hissing,
        "phone band, 8 kHz µ-law": lambda x, _: ffmpeg(x, phone),
        "MP3, 24 kbit/s": lambda x, _: ffmpeg(x, "-b:a 24k -f mp3"),
        "recorded noise, 10 dB": noisy,
        "recorded rooms": in_a_room,
    }


def answers(model, clips, degrade=lambda x, _: x):
    def answer(row):
        heard = degrade(clips[row], np.random.default_rng(row))
        return model.predict([heard], sample_rate=SAMPLE_RATE)

    with one_blas_thread, ThreadPoolExecutor(2) as threads:
        return pd.concat(threads.map(answer, range(len(clips))), ignore_index=True)


def declined(table):
    return f"{(table['status'] != 'ok').sum()} of {len(table)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=manifests, help="holds NAME/manifest.csv for each corpus")
    parser.add_argument("sounds", type=Path, help="holds the folders noise and rooms")
    parser.add_argument("models", nargs="+", metavar="CORPUS=MODEL")
    arguments = parser.parse_args()
    noises, rooms = (
        list(map(decode, sorted((arguments.sounds / kind).iterdir())))
        for kind in ("noise", "rooms")
    )
    time, rng = np.arange(2 * SAMPLE_RATE) / SAMPLE_RATE, np.random.default_rng(0)
    sounds = {
        "silence": [0 * time, rng.normal(0, 1e-3, len(time))],
        "tones": [0.3 * np.sin(2 * np.pi * hz * time) for hz in (100, 220, 440, 1000, 3000)],
        "white noise": [rng.normal(0, level, len(time)) for level in (0.01, 0.03, 0.1, 0.3)],
        "recorded noise": noises,
    }
    labelled = {n: path for n, path in arguments.corpora.items() if "label" in pd.read_csv(path)}
    corpora = {name: boaw_mlops.check(path) for name, path in labelled.items()}
    for name, corpus in corpora.items():
        sounds[name] = [decode(u.path) for u in corpus.utterances[:SPEECH_SAMPLE]]
    scores, refusals = defaultdict(dict), defaultdict(dict)
    for name, uri in (text.split("=") for text in arguments.models):
        model, test = boaw_mlops.load_model(uri), corpora[name].only("test")
        clips, truth, tables = [decode(u.path) for u in test.utterances], pd.Series(test.labels), []
        for condition, degrade in conditions(noises, rooms).items():
            tables.append(table := answers(model, clips, degrade))
            scores[condition][uri] = 100 * (table["label"] == truth).groupby(truth).mean().mean()
        refusals["test clips, in all conditions"][uri] = declined(pd.concat(tables))
        refusals["in the worst condition"][uri] = declined(
            max(tables, key=lambda table: (table["status"] != "ok").sum())
        )
        for kind, examples in sounds.items():
            if kind not in corpora or not (kind.startswith(name) or name.startswith(kind)):
                refusals[kind][uri] = declined(answers(model, examples))
    print_table("Test UAR %", scores)
    print_table("Declined", refusals)


if __name__ == "__main__":
    main()
