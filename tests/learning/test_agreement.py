from pathlib import Path

import numpy as np
import pytest
from scipy.stats import pearsonr, spearmanr
from sklearn.metrics import recall_score

from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.learning.agreement import Agreement, alpha
from boaw_mlops.learning.tasks import Classification, Regression

NUMBERS = Regression(mean=0, deviation=1)


def rated(votes):
    return [Utterance(file=f"{i}", path=Path(f"{i}"), votes={"": v}) for i, v in enumerate(votes)]


def test_alpha_is_that_of_krippendorffs_worked_example():
    """Four observers and twelve units, from "Computing Krippendorff's Alpha-Reliability"."""
    observers = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
    units = [[vote for vote in unit if vote != "."] for unit in zip(*observers, strict=True)]
    assert alpha(units, Classification.of("12345")) == pytest.approx(0.743, abs=5e-4)
    assert alpha(units, NUMBERS) == pytest.approx(0.849, abs=5e-4)
    assert alpha([["1", "1"], ["1", "1"]], NUMBERS) is None


def test_rater_and_model_are_scored_against_the_same_means_of_the_others():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(40, 1))
    votes, outputs = (truth + rng.normal(size=(40, n)) for n in (4, 1))
    votes = votes.round(3)
    utterances = rated(votes.astype(str).tolist())
    found = Agreement.of(NUMBERS, utterances, outputs, utterances)
    others = ((votes.sum(axis=1, keepdims=True) - votes) / 3).ravel().round(10)
    assert found.rater == pytest.approx(spearmanr(others, votes.ravel())[0])
    assert found.model_pearson == pytest.approx(pearsonr(others, outputs.repeat(4))[0])
    assert found.votes == 160


def test_a_class_that_never_wins_and_a_declined_answer_count_as_wrong():
    utterances = rated(["aaax", "bbbb", "bbba", "a"])
    outputs = np.array([[1, 0], [np.nan, np.nan], [0, 1], [1, 0]])
    found = Agreement.of(Classification.of("ab"), utterances, outputs, utterances)
    others = list("aaaabbbbbbbb")
    for score, answers in ((found.rater, "aaaxbbbbbbba"), (found.model, "aaaa????bbbb")):
        assert score == recall_score(others, list(answers), labels=["a", "b"], average="macro")
