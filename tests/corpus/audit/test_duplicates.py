"""Duplicates are found in any format and at any volume, and nothing else counts as one."""

import numpy as np
import pytest
from scipy.signal import resample_poly

from boaw_mlops.corpus.audio import decode
from tests.corpus.samples import audio_bytes, mention, noise, phone_bytes, write_audio
from tests.support import read_rows

CONVERSIONS = {
    "mp3": lambda x: audio_bytes(x, container="MP3"),
    "opus": lambda x: phone_bytes(resample_poly(x, 3, 1), "webm", "libopus"),
    "aac": lambda x: phone_bytes(resample_poly(x, 3, 1), "adts", "aac"),
    "telephone": lambda x: audio_bytes(resample_poly(x, 1, 2), 8000, subtype="ULAW"),
    "quiet": lambda x: audio_bytes(x / 8),
    "padded": lambda x: audio_bytes(np.pad(x, (1105, 3000))),
}


@pytest.fixture
def clips(manifest):
    return [row | {"file": manifest.parent / row["file"]} for row in read_rows(manifest)]


@pytest.fixture
def duplicate(tmp_path):
    def duplicate(row, kind, **changes):
        path = tmp_path / f"{kind}-{row['file'].stem}"
        path.write_bytes(CONVERSIONS[kind](decode(row["file"])))
        return row | {"file": path} | changes

    return duplicate


def files(rows):
    return {str(row["file"]) for row in rows}


def kept(corpus):
    return {utterance.file for utterance in corpus.utterances}


@pytest.mark.parametrize("kind", CONVERSIONS)
def test_training_never_keeps_audio_that_the_test_split_has(clips, duplicate, load, kind):
    originals = clips[:54:9]
    duplicates = [duplicate(row, kind, speaker="new", split="test") for row in originals]
    corpus = load(clips + duplicates)
    assert kept(corpus) == files(clips + duplicates) - files(originals)
    mention(corpus.warnings, "Duplicate audio, left out of training (6)")


def test_each_utterance_counts_once_and_in_its_best_format(clips, duplicate, load):
    duplicates = [
        duplicate(clips[i], kind) for i in (0, -1) for kind in ("mp3", "aac", "telephone")
    ]
    corpus = load(duplicates + clips)
    assert kept(corpus) == files(clips)
    mention(corpus.warnings, "left out of training (3)", "within the test split, scored once (3)")


def test_near_duplicates_with_different_labels_all_leave_training(clips, duplicate, load):
    corpus = load([*clips, duplicate(clips[0], "mp3", label="tired")])
    assert kept(corpus) == files(clips[1:])


def test_no_test_label_chooses_among_duplicates_and_unlabelled_ones_stay(clips, duplicate, load):
    for label in "calm", "tired":
        assert kept(load([*clips, duplicate(clips[-1], "mp3", label=label)])) == files(clips)
    rows = [*clips, duplicate(clips[-1], "mp3", label="?")]
    assert kept(load(rows)) == files(rows)


def test_silence_clicks_and_steady_tones_are_not_joined(tmp_path, rows, load):
    time = np.arange(20_800) / 16_000
    for i, row in enumerate(rows):
        tone = sum(np.sin(2 * np.pi * 123.4 * h * time + i * h) / 4 / h for h in range(1, 9))
        sound = [tone, np.pad(tone, 4000), np.zeros(9000 + i), np.eye(1, 9000, 99 * i)[0] / 2][
            i % 4
        ]
        write_audio(
            tmp_path / row["file"], sound + noise(i, len(sound) / 16_000) / 99 * (i % 4 < 2)
        )
    assert len(load(rows)) == len(rows)


def test_sliding_windows_are_no_duplicates(tmp_path, rows, load):
    write_audio(tmp_path / "talk.wav", noise(99, 3))
    windows = [rows[0] | {"file": "talk.wav", "start": i / 20, "end": 2 + i / 20} for i in range(4)]
    assert len(load(rows + windows)) == len(rows) + 4


def test_a_fingerprint_is_the_same_in_every_release():
    from boaw_mlops.corpus.fingerprints import examine

    stored = "1c42cb79555474864e6a402a5893b76ff93f9939d4a22d97e784c9db32889bb7"
    assert (int(examine(noise(0, 2.5))[0], 16) ^ int(stored, 16)).bit_count() <= 2


def test_the_index_finds_what_comparing_all_pairs_finds():
    from boaw_mlops.corpus.fingerprints import matches

    rng = np.random.default_rng(0)
    bits = rng.random((300, 256)) < 0.5
    changed = bits[::-1] ^ (rng.random(bits.shape) < rng.choice([0, 0.12, 0.4], (300, 1)))
    expected = {(i + 1, j) for i, j in np.argwhere((bits[:, None] != changed).sum(axis=2) <= 64)}
    these, those = (
        [row.tobytes().hex() for row in np.packbits(b, axis=1)] for b in (bits, changed)
    )
    assert matches(["", *these], [*those, ""]) == expected
    assert len(expected) > 150
