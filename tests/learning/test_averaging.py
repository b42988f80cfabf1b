import numpy as np
import pytest

from boaw_mlops.frontends.frames import Pieces
from boaw_mlops.learning.averaging import Units
from boaw_mlops.learning.decision import OK, UNFAMILIAR, Answers


@pytest.mark.parametrize(
    ("seconds", "decibels", "status", "first_share"),
    [
        ([3, 1], [-20, -28], [OK, OK], 0.75),
        ([2, 20], [-20, -55], [OK, OK], 1),
        ([0.8, 2], [-20, -32], [OK, OK], 0),
        ([0.8, 2], [-20, -32], [OK, UNFAMILIAR], 1),
        ([0.8, 2], [-20, -55], [OK, OK], 1),
        ([2, 2, 2], [-50, -50, -10], [OK, OK, UNFAMILIAR], 0.5),
    ],
    ids=["by length", "distant talk", "prompt", "word, noise", "word, distant talk", "loud noise"],
)
def test_the_weight_of_a_piece_depends_on_its_own_utterance(seconds, decibels, status, first_share):
    owners = np.array([0] + [1] * len(seconds))
    pieces = Pieces(owners, np.r_[5, seconds], owners < 0, np.r_[0, decibels])
    answers = Answers(np.eye(len(owners)), np.array([OK, *status]))
    means = answers.averaged(Units.of_pieces(pieces, answers.answered)).outputs
    assert (means[0, 0], means[1, 1]) == pytest.approx((1, first_share), abs=0.011)
