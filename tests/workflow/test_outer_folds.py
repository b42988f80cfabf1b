"""Nested cross-validation, over speakers and over corpora."""

import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score

import boaw_mlops
from boaw_mlops import InputError
from boaw_mlops.base.records import digest
from boaw_mlops.corpus.audio import decode, to_wav
from boaw_mlops.training.assessing import assess
from boaw_mlops.training.members import MemberTrainer
from tests.support import BOAW_ONLY, ROBUST, logged_table, tiny

SMALL = {"streams.boaw.members": 2, "streams.boaw.search_members": 2, "streams.boaw.N": [16]}


@pytest.fixture
def corpora(manifest, workspace):
    """Two corpora of four speakers each. The second has its own labels."""
    rows = pd.read_csv(manifest).drop(columns="split")
    rows = rows[~rows["file"].str.endswith("2.wav")]
    number = rows["speaker"].str[1].astype(int)
    for name, own in (("north", rows[number < 4]), ("south", rows[number >= 4])):
        (workspace / name / "audio").mkdir(parents=True)
        for file in own["file"]:
            shutil.copy(manifest.parent / file, workspace / name / file)
        labels = own["label"].replace("tired", "sleepy") if name == "south" else own["label"]
        table = own.assign(speaker=number, label=labels)
        table.to_csv(workspace / name / "m.csv", index=False)
    return [workspace / name / "m.csv" for name in ("north", "south")]


@pytest.fixture
def trained(monkeypatch):
    """Collects the results of every search: the whole corpus's, then each outer fold's."""
    seen = []

    def spy(*arguments, **options):
        seen.extend((results := assess(*arguments, **options)).values())
        return results

    monkeypatch.setattr("boaw_mlops.workflow.running.assess", spy)
    return seen


def test_nothing_of_the_left_out_corpus_is_fitted_or_chosen_on(corpora, trained):
    changes = {"data.map_labels": "sleepy=tired", "streams.boaw.shared_codebook": True}
    settings = tiny(SMALL, ROBUST, changes, leave_corpus_out=True, robustness_clips=0)
    summary = boaw_mlops.run(corpora, settings)
    table = logged_table(summary, "predictions_nested.csv")
    assert summary.corpora == {
        name: pytest.approx(recall_score(own["true"], own["label"], average="macro"))
        for name, own in table.groupby("corpus")
    }
    assert logged_table(summary, "tables/corpora.csv")["corpus"].tolist() == ["north", "south"]

    south = pd.read_csv(corpora[1])
    for file in (corpora[1].parent / name for name in south["file"]):
        file.write_bytes(to_wav(decode(file)[::-2]))
    south.assign(label=np.roll(south["label"], 1))[:-1].to_csv(corpora[1], index=False)
    boaw_mlops.run(corpora, settings)
    before, after = ([digest(each.model) for each in part] for part in (trained[:3], trained[3:]))
    assert {u.corpus for u in trained[2].test.utterances} == {"south"}
    assert [a == b for a, b in zip(before, after, strict=True)] == [False, False, True]


def test_codebooks_from_a_corpus_that_will_be_left_out_are_refused(corpora):
    uri = boaw_mlops.learn_codebooks(corpora[0], tiny(SMALL))
    settings = tiny(SMALL, {"data.map_labels": "sleepy=tired"}, leave_corpus_out=True, codebook=uri)
    with pytest.raises(InputError, match="was learnt from"):
        boaw_mlops.run(corpora, settings)


def test_a_class_that_only_the_left_out_corpus_has_is_refused_with_a_way_out(corpora):
    with pytest.raises(InputError, match=r"'sleepy' \(only in south.*--map-labels sleepy=,tired="):
        boaw_mlops.check(corpora, tiny(leave_corpus_out=True))
    boaw_mlops.check(corpora, tiny({"data.map_labels": "sleepy=,tired="}, leave_corpus_out=True))
    with pytest.raises(InputError, match="needs several corpora"):
        boaw_mlops.check(corpora[0], tiny(leave_corpus_out=True))


def test_outer_folds_share_their_fits_and_never_learn_their_own_speakers(
    manifest, workspace, trained, monkeypatch
):
    fits, fit = Counter(), MemberTrainer._fit

    def spy(job, vectors, pooled, rows, *more, **options):
        learnt = frozenset(job.problem.rows.speakers[row] for row in rows)
        fits[job.member, learnt] += bool(job.folds)
        assert learnt <= {job.problem.rows.speakers[row] for row in job.problem.originals}
        return fit(job, vectors, pooled, rows, *more, **options)

    monkeypatch.setattr(MemberTrainer, "_fit", spy)
    boaw_mlops.run(manifest, tiny(SMALL, BOAW_ONLY, outer_folds=6, folds=6), jobs=1)
    assert Counter(len(learnt) for _, learnt in fits.elements()) == {5: 2 * 6, 4: 2 * 15}
    for outer in trained[1:]:
        chosen_on = set(outer.cv.speakers)
        assert len(chosen_on) == 5
        assert not chosen_on & set(outer.test.speakers)


def test_corpora_that_could_not_choose_settings_without_each_other_are_refused(corpora):
    settings = tiny({"data.map_labels": "sleepy=tired"}, leave_corpus_out=True)
    tables = list(map(pd.read_csv, corpora))
    tables[1].assign(split="test").to_csv(corpora[1], index=False)
    with pytest.raises(InputError, match="training rows in several corpora, but only north"):
        boaw_mlops.check(corpora, settings)

    for table, path, label in zip(tables, corpora, ("calm", "excited"), strict=True):
        table["split"] = np.where(table["speaker"] % 4 == 0, "dev", "train")
        table[(table["split"] == "train") | (table["label"] == label)].to_csv(path, index=False)
    with pytest.raises(InputError, match=r"Without north, .* row .* has the label 'excited'"):
        boaw_mlops.check(corpora, settings)
