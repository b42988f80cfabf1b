"""Manifests from `boaw label`, which have a column `picked`."""

import pytest

from boaw_mlops.training.planning import Plan
from boaw_mlops.workflow.steps import describe_plan, job_steps
from tests.corpus.samples import noise, write_audio
from tests.support import tiny


@pytest.fixture
def picked(rows):
    """Every third row was drawn at random, and no speaker is known."""
    return [
        {"file": row["file"], "label": row["label"], "picked": "model" if n % 3 else "random"}
        for n, row in enumerate(rows)
    ]


@pytest.mark.parametrize("speakers", [False, True])
def test_every_label_trains_and_only_random_clips_score(load, rows, picked, speakers):
    if speakers:
        picked = [own | {"speaker": row["speaker"]} for own, row in zip(picked, rows, strict=True)]
    plan = Plan.of(load(picked), tiny(robustness_clips=8))
    assert len(plan.training) == len(picked)
    scored = sorted(u.file for fold in plan.outer_folds for u in fold.test.utterances)
    assert scored == sorted(row["file"] for row in picked if row["picked"] == "random")
    assert any("not for new voices" in text for text in plan.corpus.warnings) is not speakers
    for fold in plan.outer_folds:
        learnt = {plan.training.groups[row] for inner in fold.inner for row in inner.train}
        assert not learnt & set(fold.test.groups)
    assert f"each training {'speaker' if speakers else 'clip'}," in list(describe_plan(plan))[-1]
    # The simulated conditions are extracted in the same step, but are no copies.
    assert "copies" not in job_steps(plan, 1, trained=False)["extract"].detail


def test_chosen_clips_leave_a_test_split_that_the_user_made(load, rows, picked):
    corpus = load([row | own for row, own in zip(rows, picked, strict=True)])
    assert {u.picked for u in corpus.only("test").utterances} == {"random"}
    assert any(text.startswith("6 test rows are left out") for text in corpus.warnings)


@pytest.mark.parametrize(("recordings", "groups"), [(12, 12), (2, 24)])
def test_recordings_stay_whole_if_there_are_enough(load, tmp_path, recordings, groups):
    each = 24 // recordings
    for n in range(recordings):
        write_audio(tmp_path / f"{n}.wav", noise(n, each * 0.25))
    table = [
        {"file": f"{n}.wav", "start": i / 4, "end": i / 4 + 0.2, "label": "ab"[n % 2]}
        | {"picked": "random"}
        for n in range(recordings)
        for i in range(each)
    ]
    corpus = load(table)
    assert (len(corpus), len(set(corpus.groups))) == (24, groups)


def test_a_class_with_one_clip_is_refused_with_the_remedy(refusal, picked):
    picked[0]["label"] = "rare"
    assert "Label more of 'rare'" in refusal(picked)


def test_another_column_of_that_name_excuses_no_speakers(refusal, picked):
    assert "no speaker column" in refusal([row | {"picked": "yes"} for row in picked])
