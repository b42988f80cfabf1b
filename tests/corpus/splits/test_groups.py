"""No person and no recording is on both sides of a split or a fold."""

from collections import Counter
from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from boaw_mlops.errors import InputError
from boaw_mlops.training.folding import outer_folds, search_folds
from tests.corpus.samples import mention, noise, without, write_audio, write_csv
from tests.support import read_rows, tiny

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
    for outer in outer_folds(corpus, settings, settings.outer_folds):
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


def of_one_label(rows):
    """Give the files in which two thirds of the rows share a label. Test labels have no say."""
    known = [(Path(row["file"]), row["label"]) for row in rows if row.get("split") != "test"]
    sizes = Counter(path for path, _ in known)
    return {path for (path, _), count in Counter(known).items() if 3 * count >= 2 * sizes[path]}


def random_tables(folder, rng):
    """Up to three tables of sessions, with common people, hosts, splits and other spellings."""
    n_people, n_hosts, tables = rng.integers(8, 30), rng.choice([0, 0, 1, 2, 3]), []
    odd = rng.choice([0, 0.05, 0.5])

    def label(session, turn):
        return by_session(session + (rng.random() < odd), turn)

    for number in range(rng.integers(1, 4)):
        spell = rng.choice(["p{}", "P0{}"])
        casts = [rng.choice(n_people, rng.choice([1, 1, 2]), False) + 1 for _ in range(10)]
        casts = [list(map(spell.format, cast)) for cast in casts]
        if n_hosts:
            casts = [[*cast, f"host{rng.integers(n_hosts)}"] for cast in casts]
            casts[0] = casts[0][-rng.integers(1, 3) :]  # The host may be alone.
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


def test_random_layouts_have_enough_groups_and_divide_nothing_that_tells_a_label(tmp_path, load):
    accepted = 0
    for seed in range(LAYOUTS):
        (folder := tmp_path / str(seed)).mkdir()
        data = random_tables(folder, np.random.default_rng(seed))
        changes = [{}, {"outer_folds": 3}, {"leave_corpus_out": True}][seed % 3]
        with suppress(InputError):
            corpus = load(data, seed=seed, hold_out_test=not changes)
            said = "may be on both sides" in "".join(corpus.warnings)
            tables = data if isinstance(data, tuple) else [data]
            rows = [row for table in tables for row in read_rows(table)]
            is_split = any("split" in row for row in rows)
            assert is_split or len(set(corpus.groups)) >= min(4, len(people(corpus)) / 2), seed
            telling = of_one_label(rows)
            for pair in list(sides(corpus, **changes)):
                assert not shared(pair, people), seed
                assert not shared(pair, files) & telling, seed
                assert said or not shared(pair, files), seed
            accepted += 1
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
        u for f in outer_folds(corpus, tiny(leave_corpus_out=True), None) for u in f.test.utterances
    ]
    assert sorted(u.row for u in scored) == list(range(2, 50))

    few = load([row for row in rows if int(row["speaker"][1:]) < 5], hold_out_test=False)
    with pytest.raises(InputError, match=r"(?s)Without c0, too little .* share a name"):
        outer_folds(few, tiny(leave_corpus_out=True), None)


def test_speakers_who_share_a_recording_stay_on_one_side(tmp_path, load):
    corpus = load(sessions(tmp_path, [[f"x{i}", f"y{i}"] for i in range(12)], by_session))
    assert (len(corpus), len(corpus.only("test"))) == (48, 8)
    assert not any(shared(pair, files) for pair in sides(corpus, outer_folds=3))


def test_an_interviewer_in_every_session(tmp_path, load):
    casts = [["host", f"x{i}", f"y{i}"] for i in range(10)]
    corpus = load(sessions(tmp_path, casts, by_session))
    mention(corpus.warnings, "too few groups. So 20 rows of 'host' are left out")
    assert not any(shared(pair, files) for pair in sides(corpus))

    corpus = load(sessions(tmp_path, casts, lambda _, turn: "ab"[turn % 2]))
    mention(corpus.warnings, "too few groups. So 10 recordings of 'host' may be on both sides")
    guests = corpus.take(i for i, name in enumerate(corpus.speakers) if name != "host")
    assert len(corpus) == 60
    assert not any(shared(pair, files) for pair in sides(guests))


HOSTED = [[f"p{i}", "host"] for i in range(12)]


@pytest.mark.parametrize(
    ("casts", "label", "task"),
    [
        (HOSTED, lambda n, turn: by_session(n + ((n, turn) == (0, 1)), turn), "classification"),
        ([*HOSTED, ["host"]], by_session, "classification"),
        ([[f"p{i}", f"p{(i + 1) % 16}"] for i in range(16)], by_session, "classification"),
        (HOSTED, lambda n, turn: n + turn / 10, "regression"),
    ],
    ids=["odd label", "solo", "ring", "near values"],
)
def test_no_recording_of_one_label_is_on_both_sides(tmp_path, load, casts, label, task):
    corpus = load(sessions(tmp_path, casts, label), task=task)
    assert corpus.only("test")
    assert not any(shared(pair, files) for pair in sides(corpus, task=task))


def test_several_interviewers_leave_a_test_split_and_outer_folds(tmp_path, load):
    casts = [[f"p{i}", f"host{i % 2}"] for i in range(12)]
    corpus = load(sessions(tmp_path, casts, lambda _, turn: "ab"[turn // 2]))
    mention(corpus.warnings, "12 recordings of 'host0', 'host1' may be on both sides")
    assert (len(corpus), len(set(corpus.groups)), bool(corpus.only("test"))) == (48, 14, True)
    assert len(outer_folds(corpus, tiny(), 5)) == 5


def test_a_few_pairs_who_speak_only_with_each_other_stay_whole(tmp_path, load):
    casts = [[f"x{i // 2}", f"y{i // 2}"] for i in range(6)]
    corpus = load(sessions(tmp_path, casts, by_session))
    assert (len(corpus), len(set(corpus.groups))) == (24, 3)


@pytest.mark.parametrize(
    ("names", "speakers", "groups"),
    [
        (lambda n: [n // 2], 6, 6),
        (lambda n: [f"spk0{n // 2}"], 6, 6),
        (lambda n: [f"Speaker {n // 2}"], 12, 6),
        (lambda n: ["S1", "Guest-1"], 24, 12),
        (lambda n: ["INV", f"P{n // 2}"], 24, 6),
    ],
    ids=["numbers", "IDs", "doubtful", "roles", "role and IDs"],
)
def test_annotated_names_stay_on_one_side_unless_they_are_roles(
    tmp_path, load, names, speakers, groups
):
    rows = sessions(tmp_path, map(names, range(12)), lambda n, _: "ab"[n // 2 % 2])
    for n in range(12):
        own = [row for row in rows if row["file"].stem == str(n)]
        write_csv(tmp_path / f"{n}_turns.csv", without(own, "file"))
    corpus = load(tmp_path, segments="*_turns.csv")
    assert (len(corpus), len(set(corpus.speakers))) == (len(rows), speakers)
    assert len(set(corpus.groups)) == groups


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
