"""Whatever gives the label away, other than the speech, is named."""

import io

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

from boaw_mlops.corpus.audio import decode
from tests.corpus.samples import audio_bytes, mention, noise, write_audio


def mp3(samples, compression=0.9):
    file = io.BytesIO()
    soundfile.write(
        file, samples, 16_000, format="MP3", compression_level=compression, bitrate_mode="CONSTANT"
    )
    return file.getvalue()


def telephone(samples):
    return audio_bytes(resample_poly(samples, 1, 2), 8000)


STORAGE = {
    "mp3": (mp3, "file format follows"),
    "stereo": (lambda x: audio_bytes(np.c_[x, x]), "number of channels follows"),
    "mp3 as wav": (lambda x: audio_bytes(decode(mp3(x))), "bandwidth follows"),
    "telephone as wav": (lambda x: audio_bytes(decode(telephone(x))), "bandwidth follows"),
}


@pytest.mark.parametrize("kind", STORAGE)
def test_a_format_is_named_only_if_it_follows_the_label(tmp_path, rows, load, kind):
    store, warning = STORAGE[kind]

    def warnings(chosen):
        for i, row in enumerate(rows):
            (tmp_path / row["file"]).write_bytes(
                (store if chosen(i) else audio_bytes)(noise(i, 0.3 + i % 2 / 2))
            )
        return load(rows).warnings

    mention(warnings(lambda i: rows[i]["label"] == "calm"), warning, "'calm' 8")
    assert warnings(lambda i: i % 2) == ()


def many(tmp_path, labels, **columns):
    """Give 120 training segments of 12 speakers. Labels and columns are functions of the row."""
    write_audio(tmp_path / "talk.wav", noise(0, 24))
    return [
        {"file": "talk.wav", "start": i / 5, "end": i / 5 + 0.1 + i % 7 / 99}
        | {"speaker": f"s{i // 10}", "label": labels(i)}
        | {name: cell(i) for name, cell in columns.items()}
        for i in range(120)
    ]


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_only_columns_that_give_the_label_away_are_named(tmp_path, load, task):
    columns = {
        "site": lambda i: "AB"[(i >= 60) != (i % 29 == 0)],
        "room": lambda i: i // 20,
        "take": lambda i: i,
        "age": lambda i: 20 + i // 10,
        "sentence": lambda i: i % 10,
        "language": lambda i: "de",
        "label_code": lambda i: "xy"[i >= 60],
    }
    rows = many(tmp_path, lambda i: int(i >= 60), **columns)
    corpus = load(rows, task=task, hold_out_test=False, independent_speakers=True)
    site, room = sorted(corpus.warnings, reverse=True)
    mention(site, "column 'site' follows the label", "'A': '0' 57, '1' 2")
    mention(room, "column 'room' follows the label")


@pytest.mark.parametrize("sites", ["ABBBBB", "AAABBB"])
def test_a_column_that_gives_some_classes_away_is_named(tmp_path, load, sites):
    rows = many(tmp_path, lambda i: "uvwxyz"[i % 6], site=lambda i: sites[i % 6])
    mention(load(rows, hold_out_test=False).warnings, "column 'site' follows the label")


def test_a_column_that_follows_a_continuous_label_is_named(tmp_path, load):
    rows = many(tmp_path, lambda i: i % 10 + i / 200, site=lambda i: "AB"[i % 10 > 3])
    mention(load(rows, task="regression", hold_out_test=False).warnings, "column 'site'")


@pytest.mark.parametrize(("every", "size"), [(60, 2), (15, 8), (6, None)])
def test_a_class_too_small_to_learn_is_named(tmp_path, load, every, size):
    rows = many(tmp_path, lambda i: "common" if i % every else "rare")
    warnings = load(rows, hold_out_test=False, independent_speakers=True).warnings
    assert [f"to learn reliably: 'rare' has {size}," in w for w in warnings] == [True] * bool(size)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["als", "emodb"])
def test_real_corpora_raise_no_false_alarm(corpora, load, name):
    if not (corpora / name).exists():
        pytest.skip(f"There is no corpus {name}")
    assert load(corpora / name, hold_out_test=False).warnings == ()


def test_the_bit_rate_is_named_only_if_it_follows_the_label(tmp_path, rows, load):
    def warnings(chosen):
        for i, row in enumerate(rows):
            content = mp3(noise(i, 1 + i % 2 / 2), 0.7 if chosen(i) else 0.1)
            (tmp_path / row["file"]).write_bytes(content)
        return load(rows).warnings

    mention(warnings(lambda i: rows[i]["label"] == "calm"), "The bit rate follows")
    assert warnings(lambda i: i % 2) == ()


def test_only_a_column_named_as_the_label_is_taken_to_restate_it(rows, load):
    (warning,) = load(
        [r | {"classroom": r["label"], "class_id": r["label"]} for r in rows]
    ).warnings
    assert "'classroom' follows" in warning


def test_a_dev_split_must_be_able_to_choose(rows, load, refusal):
    def with_dev(count):
        return [r | {"split": "dev"} for r in rows[:count]] + rows[4:]

    mention(refusal(with_dev(2)), "Every dev label is 'anger'")
    mention(load(with_dev(3)).warnings, "The dev split is tiny", "a single utterance of 'calm'")
