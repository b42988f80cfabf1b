"""No score is taken on audio that a model, or anything that it borrowed, has heard."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import boaw_mlops
from boaw_mlops import InputError
from boaw_mlops.base.records import digest, file_digest
from boaw_mlops.corpus.audio import decode
from boaw_mlops.tracking.connection import connect
from tests.corpus.samples import audio_bytes, write_audio, write_csv
from tests.support import BOAW_ONLY, logged_table, read_rows, rewrite, tiny, working_in

ONE_POINT = {"streams.boaw.N": 16, "streams.boaw.C": 0.1, "streams.boaw.members": 1}


def settings(**changes):
    return tiny(BOAW_ONLY, ONE_POINT, folds=2, **changes)


@pytest.fixture(scope="module")
def store(manifest, tmp_path_factory):
    """A model of s0 to s2, who share one recording with s6 and s7. Its lender heard s3."""
    with working_in(tmp_path_factory.mktemp("heard")) as folder:
        clips = [row | {"file": manifest.parent / row["file"]} for row in read_rows(manifest)]
        turns = clips[:27] + clips[54:]
        sounds = [decode(row["file"]) for row in turns]
        talk = write_audio(folder / "talks/talk.wav", np.concatenate(sounds))
        times = np.cumsum([0, *map(len, sounds)]) / 16_000
        turns = [
            r | {"file": talk, "start": times[i], "end": times[i + 1]} for i, r in enumerate(turns)
        ]
        lender = boaw_mlops.learn_codebooks(write_csv(folder / "s3.csv", clips[27:36]), settings())
        data = write_csv(folder / "talk.csv", turns)
        summary = boaw_mlops.run(data, settings(codebook=lender), name="m")
        yield SimpleNamespace(folder=folder, clips=clips, turns=turns, data=data, summary=summary)


def evaluate(store, rows):
    data = write_csv(store.folder / "scored.csv", rows)
    return boaw_mlops.evaluate(store.summary.model_uri, data, split="all")


def shifted(rows, seconds, **changes):
    return [r | {"start": r["start"] + seconds, "end": r["end"] + seconds} | changes for r in rows]


def as_mp3(store, rows, **changes):
    for row in rows:
        path = store.folder / f"{row['file'].stem}.mp3"
        path.write_bytes(audio_bytes(decode(row["file"]) / 2, container="MP3"))
        yield row | {"file": path} | changes


@pytest.mark.parametrize(("seconds", "speaker"), [(0.01, ""), (0.6, "renamed")])
def test_segments_cut_anew_are_heard_whoever_is_said_to_speak(store, seconds, speaker):
    rows = shifted(store.turns[:27], seconds, speaker=speaker) + store.turns[27:]
    assert evaluate(store, rows).utterances == 18


def test_a_turn_that_brushes_a_heard_one_goes_but_its_speaker_stays(store):
    assert evaluate(store, shifted(store.turns[27:], -0.1)).utterances == 17


def test_other_parts_of_a_heard_recording_are_scored_only_for_lack_of_others(store):
    result = evaluate(store, store.turns[27:] + store.clips[36:45])
    assert [each.speaker for each in result.speakers] == ["s4"]


def test_lossy_copies_are_heard_and_new_takes_count_once(store):
    heard, new = store.clips[:9], store.clips[36:45]
    result = evaluate(store, [*as_mp3(store, heard, speaker="x"), *as_mp3(store, new), *new])
    assert sorted(logged_table(result, "predictions.csv").file) == [str(r["file"]) for r in new]


def test_what_the_lender_heard_is_not_scored(store):
    assert [each.speaker for each in evaluate(store, store.clips[27:45]).speakers] == ["s4"]


def test_codebooks_of_whole_recordings_are_refused_for_their_test_segments(store):
    lender = boaw_mlops.learn_codebooks(store.folder / "talks", settings())
    with pytest.raises(InputError, match="learnt from 18 test utterances"):
        boaw_mlops.run(store.data, settings(codebook=lender))


def test_codebooks_of_lossy_copies_are_refused_for_the_originals(store, manifest):
    copies = as_mp3(store, store.clips[54:57], split="train")
    lender = boaw_mlops.learn_codebooks(
        write_csv(store.folder / "mp3.csv", list(copies)), settings()
    )
    with pytest.raises(InputError, match="learnt from 3 test utterances"):
        boaw_mlops.run(manifest, settings(codebook=lender))


def test_a_record_of_samples_and_voices_alone_guards_what_it_can(store):
    with connect() as client:
        folder = client.get_run(store.summary.run_id).info.artifact_uri.removeprefix("file://")
    record = Path(folder, "training_audio.json")
    whole = record.read_text()
    content = file_digest(store.turns[0]["file"])
    voices = [digest(content, f"s{i}") for i in range(3)]
    record.write_text(json.dumps({"samples": [], "voices": voices}))
    try:
        rows = shifted(store.turns[:9], 0.01, speaker="") + store.turns[9:] + store.clips[27:36]
        result = evaluate(store, rows)
    finally:
        record.write_text(whole)
    assert [each.speaker for each in result.speakers] == ["s6", "s7"]
    assert any("18 rows are from recordings" in warning for warning in result.warnings)


@pytest.mark.slow
def test_networks_on_a_pretrained_front_end_pass_down_a_chain_with_their_record(
    manifest, workspace
):
    transformers = pytest.importorskip("transformers")
    config = transformers.Wav2Vec2Config(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16,
        conv_dim=[8] * 7, num_conv_pos_embeddings=8, num_conv_pos_embedding_groups=2,
    )  # fmt: skip
    transformers.set_seed(0)
    transformers.Wav2Vec2Model(config).save_pretrained(workspace / "encoder")
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(workspace / "encoder")
    frontend = {"kind": "pretrained", "model": str(workspace / "encoder"), "layer": 1}
    stream = {"encoder": "xvector", "frontend": frontend, "width": 16, "epochs": 1, "members": 1}
    streams = {"streams.boaw": False, "streams.it": stream | {"C": 0.1}}
    uri = None
    for first in 0, 18, 36:
        data = write_csv(
            workspace / f"{first}.csv",
            read_rows(rewrite(manifest, workspace / "all.csv"))[first : first + 18],
        )
        uri = boaw_mlops.run(data, tiny(BOAW_ONLY, streams, codebook=uri)).model_uri
    result = boaw_mlops.evaluate(uri, manifest, split="all")
    assert [each.speaker for each in result.speakers] == ["s6", "s7"]
