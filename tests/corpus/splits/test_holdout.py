from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from boaw_mlops.corpus.audit.duplicates import MatchedRows
from boaw_mlops.corpus.splits.folds import make_folds
from boaw_mlops.corpus.splits.holdout import hold_out_groups
from tests.corpus.splits.test_folds import corpus_of, each_class_twice, speakers


def hold_out(corpus, seed):
    matched = MatchedRows.of(corpus.utterances)
    chosen, _ = hold_out_groups(matched, stratify=True, seed=seed)
    return replace(corpus, utterances=tuple(matched.distinct(chosen)[0]))


@given(speakers.filter(each_class_twice), st.integers(0, 99))
def test_holding_out_leaves_enough_for_cross_validation(speakers, seed):
    corpus = hold_out(corpus_of(speakers), seed)
    assert not set(corpus.only("train").speakers) & set(corpus.only("test").speakers)
    for fold in make_folds(corpus, stratify=True, seed=seed):
        assert set(corpus.take(fold.train).labels) == set(corpus.labels)


@given(st.integers(0, 99))
def test_the_test_fifth_has_every_class_even_where_label_follows_speaker(seed):
    test = hold_out(corpus_of(["aa"] * 17 + ["bb"] * 3), seed).only("test")
    assert (len(test), set(test.labels)) == (8, {"a", "b"})
