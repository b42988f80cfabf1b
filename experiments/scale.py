"""Time the classic preset on a corpus with 1, 4 and 20 times its utterances, from a cold cache.

Each copy of a recording has its own speed, volume and noise, and keeps its speaker and label.
"""

import argparse
import json
import math
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import librosa
import numpy as np
import pandas as pd
import soundfile
from common import print_table
from run_speed import timed


def write_copy(manifest, copy, folder):
    rng, table = np.random.default_rng(copy), pd.read_csv(manifest, dtype=str)
    names = [f"{copy}-{row}.flac" for row in range(len(table))]
    for file, name in zip(table["file"], names, strict=True):
        samples, rate = soundfile.read(manifest.parent / file, dtype="float32")
        if copy:
            speed = 1 + 0.01 * (-1) ** copy * math.ceil(copy / 2)  # Or the audit would drop it.
            samples = librosa.resample(samples, orig_sr=speed, target_sr=1, fix=False)
            samples *= rng.uniform(0.6, 1)
            samples += rng.normal(0, samples.std() * rng.uniform(0.002, 0.03), len(samples))
        soundfile.write(folder / name, samples.clip(-1, 1), rate)
    return table.assign(file=names)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--times", type=int, nargs="+", default=[1, 4, 20])
    arguments = parser.parse_args()
    rows, previous = {}, None
    with TemporaryDirectory() as name:
        scratch = Path(name)
        copies = [write_copy(arguments.manifest, n, scratch) for n in range(max(arguments.times))]
        for times in arguments.times:
            manifest = scratch / f"{times}.csv"
            pd.concat(copies[:times]).to_csv(manifest, index=False)
            command = ["boaw", "run", manifest, "--preset=classic", "--json"]
            seconds, memory, output = timed(command, scratch / str(times))
            print(times, seconds, memory, json.loads(output)["warnings"], file=sys.stderr)
            growth = previous and math.log(seconds / previous[1], times / previous[0])
            previous = times, seconds
            rows[f"{times} times"] = {
                "utterances": str(times * len(copies[0])),
                "seconds": f"{seconds:.0f}",
                "peak GB": memory,
                "exponent of this step": growth,
                "CV UAR": json.loads(output)["cv"],
            }
    print_table(arguments.manifest.parent.name, rows, digits=2)


if __name__ == "__main__":
    main()
