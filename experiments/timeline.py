"""A timeline against the true cuts, on a recording that is joined from a corpus's clips.

Also the memory and time of `boaw predict --timeline`, for that recording and for an hour of it.
"""

import argparse
import os
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import soundfile
from common import print_table
from sklearn.metrics import recall_score

import boaw_mlops
from boaw_mlops.corpus.audio import SAMPLE_RATE, decode
from boaw_mlops.waveform.pieces import find_pieces

PAUSE_SECONDS = 0.7, 2.5
NOISE = 10 ** (-55 / 20)
DECIBELS = 5, 0, -5


def join(manifest, split, rng):
    """Give the recording, and a table of its clips' labels and times."""
    clips = pd.read_csv(manifest, dtype=str).query("split == @split")
    parts, rows, at = [], [], 0
    for clip in clips.sample(frac=1, random_state=rng).itertuples():
        pause = np.zeros(round(rng.uniform(*PAUSE_SECONDS) * SAMPLE_RATE), np.float32)
        parts += [pause, samples := decode(manifest.parent / clip.file)]
        start, at = at + len(pause), at + len(pause) + len(samples)
        rows.append({"true": clip.label, "start": start / SAMPLE_RATE, "end": at / SAMPLE_RATE})
    recording = np.concatenate(parts)
    recording += NOISE * rng.standard_normal(len(recording), np.float32)
    return recording.clip(-1, 1), pd.DataFrame(rows)


def write(path, recording, seconds):
    """Repeat the recording until it lasts so long."""
    with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1) as file:
        while (missing := round(seconds * SAMPLE_RATE) - file.frames) > 0:
            file.write(recording[:missing])


def predict(model, source, *flags):
    """Give the answers of the command, and what its process cost."""
    output = source.with_name("answers.csv")
    program = "from boaw_mlops.cli import main; main()"
    command = [sys.executable, "-c", program, "predict", model, source, "--output", output, *flags]
    began = time.monotonic()
    process = subprocess.Popen(
        command, env=os.environ | {"BOAW_CACHE_DIR": source.parent / "cache"}
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    answers = pd.read_csv(output, dtype={"label": str}).fillna({"label": ""})
    return answers, {
        "rows": len(answers),
        "peak MB": usage.ru_maxrss * 1024 / 1e6,
        "CPU s": usage.ru_utime + usage.ru_stime,
        "wall s": time.monotonic() - began,
    }


def uar(true, predicted):
    return 100 * recall_score(true, predicted, labels=sorted(set(true)), average="macro")


def score(clips, pieces):
    """A clip gets the label that covers most of it. A row counts for the clip it is most in."""
    starts = np.maximum.outer(pieces["start"].to_numpy(), clips["start"].to_numpy())
    ends = np.minimum.outer(pieces["end"].to_numpy(), clips["end"].to_numpy())
    shared = pd.DataFrame((ends - starts).clip(0))
    covered = shared.groupby(pieces["label"]).sum()
    voted = covered.idxmax().where(covered.max() > 0, "")
    inside = shared.max(axis="columns") > 0
    true = clips["true"][shared[inside].idxmax(axis="columns")]
    return {
        "rows": f"{len(pieces)}",
        "UAR % of clips": uar(clips["true"], voted),
        "UAR % of rows": uar(true, pieces["label"][inside]),
        "clips missed": f"{(covered.max() == 0).sum()}",
        "rows in pauses": f"{(~inside).sum()}",
        "rows declined": f"{(pieces['label'] == '').sum()}",
    }


def coverage(model, recording, clips, noises):
    """Tell how much of the clips and of the pauses has a piece, under each kind of noise."""
    lengths, speech = boaw_mlops.load_model(model).lengths, np.zeros(len(recording), bool)
    for start, end in (clips[["start", "end"]].to_numpy() * SAMPLE_RATE).astype(int):
        speech[start:end] = True
    rows = []
    for file, decibels in product(noises, DECIBELS):
        noise, covered = np.resize(decode(file), len(recording)), np.zeros_like(speech)
        noise *= recording[speech].std() / noise.std() / 10 ** (decibels / 20)
        pieces = list(find_pieces([recording + noise], lengths))
        for piece in pieces:
            covered[piece.start : piece.end] = True
        shares = {"speech %": covered[speech].mean(), "pauses %": covered[~speech].mean()}
        shares["warned %"] = not all(piece.clear for piece in pieces)
        rows.append({"noise": f"{file.stem.split('-')[0]}, {decibels} dB", **shares})
    table = 100 * pd.DataFrame(rows).set_index("noise").astype(float)
    kinds = table.groupby("noise", sort=False)
    worst = {"least speech %": kinds["speech %"].min(), "most pauses %": kinds["pauses %"].max()}
    return kinds.mean().assign(**worst).to_dict("index")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a model folder")
    parser.add_argument("manifest", type=Path, help="has the columns file, label and split")
    parser.add_argument("--split", default="test")
    parser.add_argument("--hours", type=float, default=1, help="of the long recording; 0: none")
    parser.add_argument("--noise", nargs="*", type=Path, default=[], help="each named KIND-*")
    options = parser.parse_args()
    recording, clips = join(options.manifest, options.split, np.random.default_rng(0))
    if options.noise:
        print_table("Coverage", coverage(options.model, recording, clips, options.noise), digits=0)
    with TemporaryDirectory() as scratch:
        audio, cuts = Path(scratch, "joined.wav"), Path(scratch, "cuts.csv")
        write(audio, recording, seconds := len(recording) / SAMPLE_RATE)
        clips[["start", "end"]].assign(file=audio.name).to_csv(cuts, index=False)
        pieces, cost = predict(options.model, audio, "--timeline")
        answers = {"true cuts": predict(options.model, cuts)[0], "timeline": pieces}
        print_table("Scores", {name: score(clips, each) for name, each in answers.items()})
        costs = {f"{seconds / 60:.0f} minutes": cost}
        if options.hours:
            write(audio, recording, 3600 * options.hours)
            _, costs[f"{60 * options.hours:g} minutes"] = predict(
                options.model, audio, "--timeline"
            )
        print_table("boaw predict --timeline", costs, digits=0)


if __name__ == "__main__":
    main()
