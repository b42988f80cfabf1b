"""Several targets, and raters' votes, from the table to the corpus and its folds."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boaw_mlops import InputError, load_settings
from boaw_mlops.corpus.votes import consensus
from boaw_mlops.training.folding import labelled_folds, search_folds
from tests.support import read_rows


@pytest.fixture(scope="module")
def table(manifest):
    rows = pd.DataFrame(read_rows(manifest))
    rows["file"] = [str(manifest.parent / file) for file in rows["file"]]
    rows["level"] = rows["label"].map({"tired": "1", "calm": "2", "excited": "3.0"})
    return rows.assign(tag=np.where(rows["speaker"].isin(["s0", "s1", "s2"]), "yes", "no"))


def labels(corpus, target=""):
    return {u.file: u.label for u in corpus.for_target(target).utterances}


def test_rows_may_lack_labels_and_no_target_is_a_confound_of_another(table, load):
    gaps = table.assign(label=table["label"].mask(table.index % 5 == 0, "NA"))
    corpus = load(gaps, target=["label", "Level:regression"], map_labels="calm=quiet")
    expected = gaps["label"].replace({"NA": "", "calm": "quiet"})
    assert labels(corpus, "label") == dict(zip(gaps["file"], expected, strict=True))
    assert set(corpus.for_target("Level").labels) == {"1", "2", "3"}
    assert "Target 'label': 11 of the 54 training rows have no label." in corpus.warnings
    assert not any("follows the label" in w or "lacks" in w for w in corpus.warnings)
    assert any("'level' follows the label" in warning for warning in load(table).warnings)


def test_each_target_may_have_rows_of_its_own(table, load):
    targets = ["label", "level:regression"]
    stacked = load(pd.concat([table.assign(label=""), table.assign(level="")]), target=targets)
    whole = load(table, target=targets)
    assert (stacked.digest, stacked.warnings) == (whole.digest, whole.warnings)


@pytest.mark.parametrize("seed", range(4))
def test_the_split_and_the_folds_serve_a_rare_tag(table, load, seed):
    changes = {"data.target": ["level:regression", "tag"], "folds": 2, "seed": seed}
    corpus = load(table.drop(columns="split"), target=changes["data.target"], seed=seed)
    assert set(corpus.only("test").for_target("tag").labels) == {"yes", "no"}
    training = corpus.only("train")
    folds, tags = search_folds(training, load_settings(changes=changes)), training.for_target("tag")
    assert len(folds) == 2
    for fold in labelled_folds(tags, folds):
        assert set(tags.take(fold.train).labels) == {"yes", "no"}


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("nothing", "no column for the target 'nothing': the columns are 'file'"),
        ("same", "Target 'same': Classification needs at least 2 classes"),
        ("same:regression", "Target 'same': Every training label is 1"),
        ("empty", "Target 'empty': No training row has a label"),
        ("tag:regression", "(?s)Target 'tag': Labels that are not plain.*--target tag:classif"),
        ("le_vel", "'level' is named twice"),
    ],
)
def test_a_bad_target_is_named(table, load, second, message):
    with pytest.raises(InputError, match=message):
        load(table.assign(same="1", empty=""), target=["level:regression", second])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data.target": ["a", "status"]}, "collides with the output column 'status'"),
        ({"data.target": ["a", "a.p_x"]}, "collides with the output columns of 'a'"),
        ({"data.target": ["a", "a:regression"]}, "named twice"),
        ({"data.target": ["a"], "task": "classification"}, "takes the place of"),
        ({"data.target": ["a", "b"], "data.label_column": "c"}, "takes the place of"),
    ],
)
def test_names_that_would_be_confused_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        load_settings(changes=changes)


def test_one_target_is_a_label_column_and_a_task():
    old = load_settings(changes={"data.label_column": "age", "task": "regression"})
    assert load_settings(changes={"data.target": "age:regression"}) == old


def test_a_row_for_each_vote_and_a_column_for_each_rater_give_the_same_corpus(table, load):
    wide = table.drop(columns=["label", "level"]).assign(level_mean="9")
    for rater, shift in enumerate((0, 0, 1), start=1):
        wide[f"mood_{rater}"] = np.roll(table["label"], 3 * shift)
        wide[f"level_{rater}"] = table["level"].astype(float) + shift
    long = pd.wide_to_long(wide, ["mood", "level"], "file", "rater", sep="_").reset_index()
    options = {"target": ["mood", "level:regression", "tag"], "votes": True}
    corpus, other = load(wide, **options), load(long.sample(frac=1, random_state=0), **options)

    assert corpus.digest == other.digest
    assert labels(corpus, "mood") == dict(zip(table["file"], table["label"], strict=True))
    assert set(corpus.for_target("level").labels) == {f"{n}.3333333333" for n in (1, 2, 3)}
    assert [len(votes) for votes in corpus.utterances[0].votes.values()] == [3, 3, 1]
    assert other.utterances[0].extras == {"level_mean": "9"}
    for column in ("mood", "mood_1,mood_2,mood_3"):
        assert labels(load(wide, label_column=column, votes=True)) == labels(corpus, "mood")
    with pytest.raises(InputError, match="pass --votes"):
        load(long, label_column="mood")
    with pytest.raises(InputError, match="different speakers or splits"):
        load(long, label_column="mood", speaker_column="rater", votes=True)


def test_ties_are_counted_and_favour_no_class(table, load):
    tied = pd.concat([table.assign(label="a"), table.assign(label="b")])
    corpus = load(tied, votes=True)
    assert "The votes for 72 utterances tie, and lots were drawn." in corpus.warnings
    assert 24 <= corpus.labels.count("a") <= 48

    @given(st.lists(st.sampled_from("abc"), min_size=1))
    def wins_in_any_order(votes):
        label = consensus(votes, "classification", corpus.utterances[0])
        assert votes.count(label) == max(map(votes.count, votes))
        assert label == consensus(votes[::-1], "classification", corpus.utterances[0])

    wins_in_any_order()
