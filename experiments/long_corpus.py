"""Join the clips of baved, emodb and nemo into a corpus of many speakers and longer clips.

The column `label` is the level of arousal, and `aroused` says whether it is high. No audio is used
twice. The corpus is for timing: its scores mean little.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from common import corpora_parser

from boaw_mlops.corpus.audio import SAMPLE_RATE, decode

SOURCES = ("baved", "emodb", "nemo")
LEVELS = {
    "low": ("low", "sadness", "boredom"),
    "neutral": ("neutral", "disgust"),
    "high": ("high", "anger", "happiness", "fear", "surprised"),
}
SHORTEST = 4 * SAMPLE_RATE


def source_rows(name, manifest):
    rows = pd.read_csv(manifest, dtype=str)
    rows["samples"] = [decode(manifest.parent / file) for file in rows["file"]]
    levels = {label: level for level, labels in LEVELS.items() for label in labels}
    return rows.assign(speaker=f"{name}-" + rows["speaker"], label=rows["label"].map(levels))


def joined(clips):
    """Join neighbours until they are long enough. The last piece also takes what is left over."""
    pieces, pending = [], []
    for clip in clips:
        pending.append(clip)
        if sum(map(len, pending)) >= SHORTEST:
            pieces.append(pending)
            pending = []
    if pieces:
        pieces[-1] += pending
    return map(np.concatenate, pieces or [pending])


def main():
    parser = corpora_parser(__doc__)
    parser.add_argument("folder", type=Path, help="a new folder")
    arguments = parser.parse_args()
    (arguments.folder / "audio").mkdir(parents=True)
    sources = pd.concat(source_rows(name, arguments.corpora[name]) for name in SOURCES)
    sources = sources[~sources["samples"].map(lambda x: hash(x.tobytes())).duplicated()]
    rows, seconds = [], []
    for (speaker, label), group in sources.groupby(["speaker", "label"]):
        split = "test" if (group["split"] == "test").any() else "train"
        aroused = "yes" if label == "high" else "no"
        for number, samples in enumerate(joined(group["samples"])):
            file = f"audio/{speaker}_{label}_{number}.flac"
            soundfile.write(arguments.folder / file, samples, SAMPLE_RATE)
            rows.append((file, label, speaker, split, aroused))
            seconds.append(len(samples) / SAMPLE_RATE)
    manifest = pd.DataFrame(rows, columns=["file", "label", "speaker", "split", "aroused"])
    manifest.to_csv(arguments.folder / "manifest.csv", index=False)
    low, high = np.percentile(seconds, [5, 95])
    print(
        f"{manifest['speaker'].nunique()} speakers, {sum(seconds) / 3600:.2f} hours, "
        f"{len(rows)} clips, nine in ten of them between {low:.1f} and {high:.1f} s"
    )


if __name__ == "__main__":
    main()
