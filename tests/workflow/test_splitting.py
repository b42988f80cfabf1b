"""The test split that `check` and `run` make, and what they say of it and of nested CV."""

import re
import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest

import boaw_mlops
from boaw_mlops import InputError
from tests.corpus.samples import noise, write_audio, write_csv
from tests.support import logged_table, tiny, working_in


@pytest.fixture
def check(workspace):
    """Audit speakers who are strings with one letter, the label, for each utterance."""

    def check(speakers, splits=(), copies=(), **changes):
        rows = [
            {"file": f"{i}_{take}.wav", "label": label, "speaker": f"s{i}"}
            | ({"split": splits[i]} if splits else {})
            for i, labels in enumerate(speakers)
            for take, label in enumerate(labels)
        ]
        for seed, row in enumerate(rows):
            write_audio(workspace / row["file"], noise(seed, 0.1 + seed % 3 / 100))
        for copy, original in dict(copies).items():
            shutil.copy(workspace / f"{original}.wav", workspace / f"{copy}.wav")
        settings = boaw_mlops.load_settings("quick", changes=changes)
        return boaw_mlops.check(write_csv(workspace / "m.csv", rows), settings, jobs=1)

    return check


def speakers_tested(corpus):
    return sorted(set(corpus.only("test").speakers))


def said(corpus):
    return "\n".join(corpus.warnings)


@pytest.mark.parametrize("stray", ["a", "ab"])
def test_a_misspelt_speaker_is_never_the_test_split(check, stray):
    corpus = check(["ab" * 12, "ab" * 12, stray])
    assert not corpus.only("test")
    assert f"may be misspelt: 's2' ({len(stray)})" in said(corpus)


def test_misspelt_speakers_do_not_stand_in_the_way_of_a_test_split(check):
    corpus = check(["ab" * 6] * 3 + ["a", "a", "b"])
    assert len(corpus.only("test")) >= 12


@pytest.mark.parametrize(
    ("speakers", "task"),
    [
        pytest.param(["ab"] * 12, "classification", id="a fifth is too few"),
        pytest.param(["abababc"] * 6, "classification", id="a rare class"),
        pytest.param([str(n) * 8 for n in range(5)], "regression", id="one value each"),
    ],
)
def test_the_split_grows_until_it_carries_a_score(check, speakers, task):
    labels = check(speakers, task=task).only("test").labels
    assert len(labels) >= 8
    assert len(set(labels)) > 1
    assert min(map(labels.count, labels)) >= 2


def test_there_is_no_split_that_lacks_a_class(check):
    corpus = check(["ab" * 4] * 4 + ["cc"] * 2)
    assert not corpus.only("test")
    assert "No speaker can be spared for 'c'" in said(corpus)


def test_copies_do_not_make_up_a_test_split(check):
    (first,) = speakers_tested(check(["ab" * 4] * 5))
    copies = {f"{first[1]}_{take}": f"{first[1]}_{take % 2}" for take in range(2, 8)}
    test = check(["ab" * 4] * 5, copies=copies).only("test")
    assert len({utterance.digest for utterance in test.utterances}) >= 8


def test_a_users_tiny_test_split_is_kept_with_a_warning(check):
    corpus = check(["ab" * 4, "ab" * 4, "aab"], ["train", "train", "test"])
    assert len(corpus.only("test")) == 3
    assert "test split is tiny" in said(corpus)
    assert "a single utterance of 'b'" in said(corpus)


def test_the_seed_leaves_the_test_split_alone(check):
    assert {tuple(speakers_tested(check(["ab" * 2] * 10, seed=n))) for n in range(3)} == {
        ("s3", "s5")
    }


def test_split_seed_gives_the_split_that_seed_once_gave(check):
    assert tuple(speakers_tested(check(["ab" * 2] * 10, split_seed=1))) == ("s6", "s9")


def test_versions_from_the_first_release_are_compared_on_the_split_that_their_seed_chose(tmp_path):
    archive = Path(__file__).parents[1] / "model/format-1/project.tar.xz"
    with tarfile.open(archive) as files:
        files.extractall(tmp_path, filter="data")
    with working_in(tmp_path / "project"):
        result = boaw_mlops.promote("moods")
    assert [(each.speaker, each.utterances) for each in result.challenger.speakers] == [("s3", 4)]


@pytest.mark.parametrize(
    ("speakers", "splits", "possible"),
    [
        (["ab"] * 2, (), False),
        (["ab", "ab", "ac", "ac"], (), False),
        (["ab"] * 4, ["train"] * 3 + ["dev"], False),
        (["ab"] * 3, ["train"] * 3, True),
    ],
)
def test_outer_folds_are_advised_where_they_are_accepted(check, speakers, splits, possible):
    warnings = said(check(speakers, splits))
    assert ("--outer-folds" in warnings) == possible
    if possible:
        check(speakers, splits, outer_folds=int(re.search(r"--outer-folds (\d+)", warnings)[1]))
    else:
        with pytest.raises(InputError, match=r"Add speakers, or leave|dev split"):
            check(speakers, splits, outer_folds=5)


def test_a_run_needs_no_speakers_if_it_has_a_dev_split(manifest, workspace):
    rows = pd.read_csv(manifest)
    rows.loc[rows["speaker"].isin(["s4", "s5"]), "split"] = "dev"
    unnamed = rows.drop(columns="speaker").assign(file=f"{manifest.parent}/" + rows["file"])
    summary = boaw_mlops.run(unnamed, tiny({"streams.boaw": False}))
    assert summary.cv > 0.5 < summary.test
    assert (logged_table(summary, "tables/scores.csv")["cv_low"] == "").all()


def test_too_few_outer_folds_are_refused_with_a_number_that_works(check):
    with pytest.raises(InputError, match="Use --outer-folds 3"):
        check(["ab"] * 3, outer_folds=2)
