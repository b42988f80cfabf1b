"""Time Whisper's encoder against the torch path of 0.1.0, and measure the error of its integers.

Needs the neural extra, a checkout of 0.1.0, a model of the default preset, and audio that is new
to that model.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from common import print_table

import boaw_mlops
from boaw_mlops.corpus.audio import SAMPLE_RATE, decode
from boaw_mlops.frontends import Pretrained

TIMING = """
import json, sys, time
from pathlib import Path
from boaw_mlops.corpus.audio import decode
from boaw_mlops.frontends import Pretrained
frontend, clips = Pretrained(**json.loads(sys.argv[1])), [decode(Path(f)) for f in sys.argv[2:]]
frontend = frontend.pinned() if hasattr(frontend, "pinned") else frontend  # As in a run.
frontend.extract(clips[0])
start = time.process_time()
for clip in clips:
    frontend.extract(clip)
print((time.process_time() - start) / (sum(map(len, clips)) / 16000 / 60))
"""


def seconds_a_minute(code, settings, files):
    environment = os.environ | {"PYTHONPATH": str(code), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-P", "-c", TIMING, settings, *files]
    return float(subprocess.check_output(command, env=environment))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("released", type=Path, help="a checkout of 0.1.0")
    parser.add_argument("model", help="a folder or URI")
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()
    here = Path(boaw_mlops.__file__).parents[1]
    paths = {
        "0.1.0: torch, 12 blocks": (arguments.released, "{}"),
        "float32, 8 blocks": (here, '{"last_layer": 8}'),
        "int8, 8 blocks": (here, '{"last_layer": 8, "precision": "int8"}'),
    }
    times = {name: seconds_a_minute(*path, arguments.files) for name, path in paths.items()}
    print_table("Encoder", {n: {"CPU s for a minute": time} for n, time in times.items()}, 2)

    clips = [decode(file) for file in arguments.files]
    exact, rounded = (
        np.array([Pretrained(last_layer=8, precision=precision).extract(clip) for clip in clips])
        for precision in ("float32", "int8")
    )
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
    main()
