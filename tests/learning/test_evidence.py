import numpy as np
import pytest
from scipy import stats

from boaw_mlops.learning.evidence import Evidence
from boaw_mlops.learning.tasks import Classification, Regression

UAR = Classification(classes=("a", "b"))
SPEARMAN = Regression(mean=0, deviation=1)


def weigh(new, old, clips=30, **options):
    """Each speaker has both classes alike, and each model gets a speaker's first clips right."""
    owners = np.repeat(np.arange(len(new)), clips)
    position = np.tile(np.arange(clips), len(new))
    targets = position % 2
    first, second = (
        np.eye(2)[np.where(position < np.array(hits)[owners], targets, 1 - targets)]
        for hits in (new, old)
    )
    return Evidence.of(UAR, targets, first, second, owners.astype(str), **options)


def test_a_clear_gain_on_four_speakers_suffices_as_in_a_paired_t_test():
    new, old = [27, 24, 26, 25], [17, 20, 16, 19]
    evidence = weigh(new, old)
    expected = stats.ttest_rel(new, old, alternative="greater").pvalue
    assert evidence.p_speakers == pytest.approx(expected)
    assert evidence.suffices
    assert not weigh(old, new).suffices
    two_sided = stats.ttest_rel(new, old).pvalue
    for pair in ((new, old), (old, new)):
        assert weigh(*pair, either_way=True).p_speakers == pytest.approx(two_sided)


@pytest.mark.parametrize(
    ("new", "old"),
    [
        pytest.param([30, 15, 15, 15], [5, 15, 15, 15], id="all of the gain is one speaker's"),
        pytest.param([21, 21, 21, 21], [20, 20, 20, 20], id="one clip more for each speaker"),
        pytest.param([30], [0], id="one speaker"),
        pytest.param([20, 25], [20, 25], id="a tie"),
    ],
)
def test_a_lead_that_chance_explains_does_not_suffice(new, old):
    assert not weigh(new, old).suffices


def test_two_speakers_with_one_value_each_show_nothing():
    targets = np.repeat([0.0, 1.0], 30)
    outputs = targets[:, None]
    assert not Evidence.of(SPEARMAN, targets, outputs, -outputs, targets.astype(str)).suffices


@pytest.mark.parametrize("task", [UAR, SPEARMAN])
@pytest.mark.parametrize("one_label_each", [False, True])
def test_equal_models_that_suit_different_voices_seldom_pass(task, one_label_each):
    rng, owners = np.random.default_rng(0), np.repeat(np.arange(4), 30)
    targets = (owners if one_label_each else np.arange(120)) % (2 if task is UAR else 4)

    def answers():
        error = rng.normal(size=4)[owners] + rng.normal(size=120)
        if task is UAR:
            return np.eye(2)[np.where(error < 0.7, targets, 1 - targets)]
        return (targets + error)[:, None]

    trials = [Evidence.of(task, targets, answers(), answers(), owners) for _ in range(400)]
    assert np.mean([each.suffices for each in trials]) < 0.07
