"""Time Whisper's encoder in floats and in integers, and measure the error of the integers.

Needs a model of the default preset, and audio that is new to that model.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from common import print_table

import boaw_mlops
from boaw_mlops.base.workers import one_blas_thread
from boaw_mlops.corpus.audio import SAMPLE_RATE, decode
from boaw_mlops.frontends import Pretrained


def extracted(precision, clips):
    """Give the features, and the CPU seconds for a minute of audio."""
    frontend = Pretrained(last_layer=8, precision=precision).pinned()
    frontend.extract(clips[0])
    start = time.process_time()
    features = np.array([frontend.extract(clip) for clip in clips])
    return features, (time.process_time() - start) / (sum(map(len, clips)) / SAMPLE_RATE / 60)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder or URI")
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()
    clips = [decode(file) for file in arguments.files]
    (exact, slow), (rounded, fast) = (extracted(each, clips) for each in ("float32", "int8"))
    print_table("Encoder", {"CPU s for a minute": {"float32": slow, "int8": fast}}, 2)
    errors = np.sqrt(np.mean(((rounded - exact) / exact.std(axis=0)) ** 2, axis=(0, 2)))
    print_table(
        "Error in deviations", {"int8": {str(k): float(e) for k, e in enumerate(errors)}}, 2
    )
    print_table("Change of the posteriors", posterior_changes(arguments.model, clips), 3)


def posterior_changes(uri, clips):
    model, rng = boaw_mlops.load_model(uri), np.random.default_rng(0)
    encoder = model.frontends["pretrained"]
    floats = encoder.model_copy(update={"bundle": None, "precision": "float32"})
    exact = model.model_copy(update={"frontends": model.frontends | {"pretrained": floats}})
    nudged = [np.nextafter(x, rng.choice(np.float32([-2, 2]), len(x))) for x in clips]
    before, rows = model.predict(clips, sample_rate=SAMPLE_RATE), {}
    for name, other, audio in (
        ("last digit of each sample", model, nudged),
        ("float32", exact, clips),
    ):
        after = other.predict(audio, sample_rate=SAMPLE_RATE)
        moves = (after.filter(like="p_") - before.filter(like="p_")).abs().max(axis=1)
        flips = f"{(after['label'] != before['label']).sum()} of {len(clips)}"
        rows[name] = {"median": moves.median(), "largest": moves.max(), "labels changed": flips}
    return rows


if __name__ == "__main__":
    with one_blas_thread:
        main()
