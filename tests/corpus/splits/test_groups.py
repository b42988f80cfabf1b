"""No person and no recording is on both sides of a split or a fold."""

from contextlib import suppress
from itertools import product

import numpy as np
import pytest

from boaw_mlops.errors import InputError
from boaw_mlops.training.folding import outer_folds, search_folds
from tests.corpus.samples import mention, noise, without, write_audio, write_csv
from tests.support import tiny

LAYOUTS = 21


def sessions(folder, casts, label, first=0):
    """Write a recording for each list of speakers, who have two turns each, and give the rows."""
    rows = []
    for number, cast in enumerate(casts, first):
        turns = [*cast, *cast]
        path = write_audio(folder / f"{number}.wav", noise(number, len(turns) / 8))
        rows += [
            {"file": path, "start": i / 8, "end": (i + 1) / 8}
            | {"speaker": speaker, "label": label(number, i)}
            for i, speaker in enumerate(turns)
        ]
    return rows


def by_session(session, _):
    return "ab"[session % 2]


def sides(corpus, **changes):
    """Give what is learnt from and what is scored, for every score that a run would report."""
    settings, training = tiny(changes), corpus.only("train", "dev")
    yield training, corpus.only("test")
    folds = search_folds(training, settings)
    for outer in outer_folds(corpus, settings):
        learnt = {row for fold in outer.inner for row in [*fold.train, *fold.held_out]}
        yield training.take(learnt), outer.test
        folds = [*folds, *outer.inner]
    yield from ((training.take(fold.train), training.take(fold.held_out)) for fold in folds)


def people(corpus):
    return {speaker.rpartition("/")[2].lower().replace("p0", "p") for speaker in corpus.speakers}


def shared(pair, of):
    return of(pair[0]) & of(pair[1])


def files(corpus):
    return {u.path for u in corpus.utterances}


def random_tables(folder, rng):
    """Up to three tables of sessions, with common people, a host, splits and other spellings."""
    n_people, host, tables = rng.integers(8, 30), rng.random() < 0.2, []
    label = by_session if rng.random() < 0.5 else lambda *_: rng.choice(["a", "b"])
    for number in range(rng.integers(1, 4)):
        spell = rng.choice(["p{}", "P0{}"])
        casts = [rng.choice(n_people, rng.choice([1, 1, 2]), False) + 1 for _ in range(10)]
        casts = [[*map(spell.format, cast), *["host"] * host] for cast in casts]
        rows = sessions(folder, casts, label, 10 * number)
        if rng.random() < 0.3:
            names = sorted({row["speaker"] for row in rows})
            splits = {name: rng.choice(["train"] * 5 + ["test", "dev"]) for name in names}
            rows = [row | {"split": splits[row["speaker"]]} for row in rows]
        tables.append(rows)
    if rng.random() < 0.4:
        rows = [row | {"corpus": f"c{i}"} for i, own in enumerate(tables) for row in own]
        return write_csv(folder / "all.csv", without(rows, "split"))
    return tuple(write_csv(folder / f"visit{i}.csv", rows) for i, rows in enumerate(tables))


def test_random_layouts_divide_no_person_and_no_recording_unless_they_say_so(tmp_path, load):
    accepted = 0
    for seed in range(LAYOUTS):
        (folder := tmp_path / str(seed)).mkdir()
        data = random_tables(folder, np.random.default_rng(seed))
        changes = [{}, {"outer_folds": 3}, {"leave_corpus_out": True}][seed % 3]
        with suppress(InputError):
            corpus = load(data, seed=seed, hold_out_test=not changes)
            said = "may be on both sides" in "".join(corpus.warnings)
            for pair in list(sides(corpus, **changes)):
                assert not shared(pair, people), seed
                assert said or not shared(pair, files), seed
            accepted += not said
    assert accepted >= LAYOUTS / 2


@pytest.fixture
def visits(tmp_path):
    """The same twelve people in two tables."""
    casts = [[f"p{i}"] for i in range(1, 13)]
    return [sessions(tmp_path, casts, by_session, first) for first in (0, 12)]


def tables(folder, visits):
    return tuple(write_csv(folder / f"visit{i}.csv", rows) for i, rows in enumerate(visits, 1))


def test_the_same_people_in_two_tables_stay_on_one_side(tmp_path, visits, load):
    corpus = load(tables(tmp_path, visits))
    assert (len(corpus), len(corpus.only("test")), len(set(corpus.speakers))) == (48, 8, 24)
    assert not any(shared(pair, people) for pair in sides(corpus, outer_folds=3))
    others = load(tables(tmp_path, visits), independent_speakers=True)
    assert any(shared(pair, people) for pair in sides(others))


def test_namesakes_of_given_test_speakers_are_not_trained_on(tmp_path, visits, load):
    def with_test(rows, *names):
        return [row | {"split": "test" if row["speaker"] in names else "train"} for row in rows]

    first = with_test(visits[0], "p1", "p2")
    follows = load(tables(tmp_path, [first, visits[1]]))
    assert (len(follows), len(follows.only("test")), len(people(follows.only("test")))) == (
        48,
        8,
        2,
    )
    disagrees = load(tables(tmp_path, [first, with_test(visits[1], "p2", "p3")]))
    assert people(disagrees.only("train")) == {f"p{i}" for i in range(4, 13)}
    mention(disagrees.warnings, "4 rows of 'visit1/p3', 'visit2/p1'", "--independent-speakers")


def test_a_left_out_corpus_of_the_same_people_is_scored_in_parts(tmp_path, visits, load):
    rows = [row | {"corpus": f"c{i}"} for i, own in enumerate(visits) for row in own]
    corpus = load(rows, hold_out_test=False)
    assert not any(shared(pair, people) for pair in sides(corpus, leave_corpus_out=True))
    scored = [
        u for f in outer_folds(corpus, tiny(leave_corpus_out=True)) for u in f.test.utterances
    ]
    assert sorted(u.row for u in scored) == list(range(2, 50))

    few = load([row for row in rows if int(row["speaker"][1:]) < 5], hold_out_test=False)
    with pytest.raises(InputError, match=r"(?s)Without c0, too little .* share a name"):
        outer_folds(few, tiny(leave_corpus_out=True))


def test_speakers_who_share_a_recording_stay_on_one_side(tmp_path, load):
    corpus = load(sessions(tmp_path, [[f"x{i}", f"y{i}"] for i in range(12)], by_session))
    assert (len(corpus), len(corpus.only("test"))) == (48, 8)
    assert not any(shared(pair, files) for pair in sides(corpus, outer_folds=3))


def test_an_interviewer_in_every_session(tmp_path, load):
    casts = [["host", f"x{i}", f"y{i}"] for i in range(10)]
    corpus = load(sessions(tmp_path, casts, by_session))
    mention(corpus.warnings, "too few groups. So the rows of 'host' are left out")
    assert not any(shared(pair, files) for pair in sides(corpus))

    corpus = load(sessions(tmp_path, casts, lambda _, turn: "ab"[turn % 2]))
    mention(corpus.warnings, "too few groups. So the recordings of 'host' may be on both sides")
    guests = corpus.take(i for i, name in enumerate(corpus.speakers) if name != "host")
    assert len(corpus) == 60
    assert not any(shared(pair, files) for pair in sides(guests))


def test_files_that_stand_for_speakers_are_pointed_out(tmp_path, rows, load):
    said = "nothing shows that the scores are for new people"
    assert said not in "".join(load(rows).warnings)
    mention(load(without(rows, "speaker"), pattern="{speaker}").warnings, said)
    mention(load([row | {"speaker": i} for i, row in enumerate(rows)]).warnings, said)


def test_a_lopsided_automatic_test_split_is_pointed_out(tmp_path, load):
    rows = []
    for speaker, take in product(range(10), range(6)):
        label = "rare" if speaker < 3 and take < 2 else "common"
        path = write_audio(tmp_path / f"{speaker}_{take}.wav", noise(len(rows), 0.1 + take / 99))
        rows.append({"file": path, "speaker": f"s{speaker}", "label": label})
    mention(load(rows).warnings, "The test split is lopsided", "'common' 10 (2), 'rare' 2 (1)")
