from collections import Counter
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from boaw_mlops.corpus.speakers import Speaker
from boaw_mlops.corpus.splits.folds import make_folds
from boaw_mlops.corpus.utterances import Corpus, Utterance
from boaw_mlops.errors import InputError


def corpus_of(speakers, splits=()):
    """Each speaker is a string with one letter, the label, for each utterance."""
    utterances = [
        Utterance(
            file="", path=Path(), who=Speaker(f"s{i}"), group=f"s{i}", label=label, split=split
        )
        for i, (labels, split) in enumerate(zip(speakers, [*splits, *["train"] * 99], strict=False))
        for label in labels
    ]
    return Corpus(Path(), tuple(utterances))


def held_out_speakers(corpus, **options):
    return [sorted(set(corpus.take(f.held_out).speakers)) for f in make_folds(corpus, **options)]


def each_class_twice(speakers):
    return min(Counter(label for labels in speakers for label in set(labels)).values()) >= 2


speakers = st.lists(st.text("abcd", min_size=1, max_size=9), min_size=2, max_size=30)


@given(speakers.filter(each_class_twice), st.integers(0, 99), st.integers(4, 10), st.booleans())
@example(["a" * 90, "ab", "ab", "ac", "ac", "a"], 0, 2, True)
def test_folds_partition_speakers_and_train_on_every_class(speakers, seed, max_folds, stratify):
    corpus = corpus_of(speakers)
    folds = make_folds(corpus, stratify=stratify, seed=seed, max_folds=max_folds)
    assert len(folds) == min(len(speakers), max_folds)
    assert sorted(row for fold in folds for row in fold.held_out) == list(range(len(corpus)))
    for fold in folds:
        train, held_out = corpus.take(fold.train), corpus.take(fold.held_out)
        assert len(held_out) == len(corpus) - len(train) > 0
        assert not set(train.speakers) & set(held_out.speakers)
        assert not stratify or set(train.labels) == set(corpus.labels)


@given(speakers, st.integers(0, 99))
def test_folds_are_even_and_ignore_row_order(speakers, seed):
    corpus, options = corpus_of(speakers), {"stratify": False, "seed": seed, "max_folds": 3}
    sizes = [len(fold.held_out) for fold in make_folds(corpus, **options)]
    assert max(sizes) - min(sizes) <= max(map(len, speakers))
    backwards = corpus.take(reversed(range(len(corpus))))
    assert held_out_speakers(backwards, **options) == held_out_speakers(corpus, **options)


def test_voices_with_one_label_each_are_spread_over_folds():
    corpus = corpus_of(["aaa", "bbb"] * 10)
    for fold in make_folds(corpus, stratify=True, seed=0):
        assert sorted(corpus.take(fold.held_out).labels) == list("aaabbb")


def test_a_seed_means_the_same_folds_in_every_release():
    corpus = corpus_of(["ab"] * 6)
    found = [held_out_speakers(corpus, stratify=True, seed=s, max_folds=2)[0] for s in (0, 1)]
    assert found == [["s0", "s1", "s5"], ["s0", "s1", "s3"]]


def test_dev_rows_are_the_one_fold_and_test_rows_are_in_none():
    (fold,) = make_folds(corpus_of(["a", "b", "ab"], ["dev", "test"]), stratify=True, seed=0)
    assert (fold.train.tolist(), fold.held_out.tolist()) == ([2, 3], [0])


@pytest.mark.parametrize(
    ("corpus", "max_folds", "message"),
    [
        (corpus_of(["ab"]), 10, "2 training speakers"),
        (corpus_of(["ab", "a"]), 10, r"'b': 1 \('s0'\)"),
        (corpus_of(["ab", "a"], ["dev"]), 10, "dev split"),
        (corpus_of(["ab", "bc", "ca"]), 2, "no 2 folds"),
        (corpus_of(["ab", "ab"]), 1, "at least 2 folds"),
    ],
)
def test_impossible_folds(corpus, max_folds, message):
    with pytest.raises(InputError, match=message):
        make_folds(corpus, stratify=True, seed=0, max_folds=max_folds)
