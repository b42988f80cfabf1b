"""How well, and how fast, the audit finds lossy and rescaled copies."""

import io
import time

import av
import numpy as np
from common import corpora_parser, print_table
from scipy.signal import correlate

from boaw_mlops.corpus.audio import SAMPLE_RATE, decode
from boaw_mlops.corpus.fingerprints import examine, matches
from boaw_mlops.corpus.loading import list_audio
from boaw_mlops.corpus.settings import DataSettings

KINDS = {  # Gain, container, codec, sample rate. No MP3 has the tags that would undo its delay.
    "MP3, 32 kbit/s": (1, "mp3", "libmp3lame", 16_000),
    "MP3, 32 kbit/s, 44.1 kHz": (1, "mp3", "libmp3lame", 44_100),
    "Opus, 32 kbit/s": (1, "ogg", "libopus", 48_000),
    "AAC in MP4, 32 kbit/s": (1, "mp4", "aac", 16_000),
    "Resampled to 44.1 kHz": (1, "wav", "pcm_s16le", 44_100),
    "Resampled to 8 kHz": (1, "wav", "pcm_s16le", 8000),
    "Telephone: 8 kHz, µ-law": (1, "wav", "pcm_mulaw", 8000),
    "Half volume": (0.5, "wav", "pcm_s16le", 16_000),
    "A tenth of the volume": (0.1, "wav", "pcm_s16le", 16_000),
    "Double volume, clipped": (2, "wav", "pcm_s16le", 16_000),
}


def copy_of(samples, gain, container, codec, rate):
    file = io.BytesIO()
    options = {"write_xing": "0"} if container == "mp3" else {}
    with av.open(file, "w", format=container, options=options) as output:
        stream = output.add_stream(codec, rate=rate, layout="mono")
        stream.bit_rate = 32_000
        frame = av.AudioFrame.from_ndarray(gain * samples[np.newaxis], "flt", "mono")
        frame.sample_rate, frame.pts = SAMPLE_RATE, 0
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return decode(file.getvalue())


def found(paths, prints):
    """Give the percentage of each kind of copy that leads back to its original."""
    clips, originals = [decode(path) for path in paths], [prints[path] for path in paths]
    shares = {}
    for kind, recipe in KINDS.items():
        copies = [examine(copy_of(clip, *recipe))[0] for clip in clips]
        shares[kind] = 100 * sum(i == j for i, j in matches(copies, originals)) / len(clips)
    return shares


def print_joined(prints):
    """Check every pair of files that is joined, within or across corpora, by its waveforms."""
    paths, values = list(prints), list(prints.values())
    pairs = sorted((paths[i], paths[j]) for i, j in matches(values, values) if i < j)
    print(
        f"{len(paths)} files, {values.count('')} without a fingerprint, {len(pairs)} pairs joined"
    )
    for first, second in pairs:
        a, b = decode(first), decode(second)
        if not np.array_equal(a, b):
            peak = np.abs(correlate(a, b)).max() / np.linalg.norm(a) / np.linalg.norm(b)
            print(f"  not identical: {first.name}, {second.name}, correlation {peak:.3f}")


def print_times(prints):
    """Time the index. Further clips are real fingerprints, each set with its bits shuffled."""
    bits = np.unpackbits([np.frombuffer(bytes.fromhex(p), np.uint8) for p in prints if p], axis=1)
    rng, rows = np.random.default_rng(0), {}
    for times in 1, 3, 10, 30:
        sets = np.concatenate([rng.permutation(bits, axis=1) for _ in range(times)])
        many = [row.tobytes().hex() for row in np.packbits(sets, axis=1)]
        start = time.process_time()
        matches(many, many)
        rows[f"{len(many)} clips"] = {"CPU seconds": time.process_time() - start}
    print_table("Matching every clip against all others", rows, digits=2)


if __name__ == "__main__":
    parser = corpora_parser(__doc__)
    parser.add_argument("--clips", type=int, default=128, help="to copy from each corpus")
    arguments = parser.parse_args()
    files = {
        name: [utterance.path.resolve() for utterance in list_audio(manifest, DataSettings())]
        for name, manifest in arguments.corpora.items()
    }
    prints = {path: examine(decode(path))[0] for paths in files.values() for path in paths}
    print_joined(prints)
    print_times(prints.values())
    shares = {
        name: found(np.random.default_rng(0).permutation(paths)[: arguments.clips], prints)
        for name, paths in files.items()
    }
    table = {kind: {name: shares[name][kind] for name in shares} for kind in KINDS}
    print_table("Copies found (%)", table)
