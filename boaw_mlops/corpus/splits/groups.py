"""Groups of speakers, which splits and folds keep whole.

A *group* is all rows that are linked (`links.py`), however indirectly.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from boaw_mlops.corpus.findings import listed, where
from boaw_mlops.corpus.speakers import name_key
from boaw_mlops.corpus.splits.links import LARGEST_SHARE, Links, Node
from boaw_mlops.corpus.text import read_numbers
from boaw_mlops.corpus.utterances import Split, Task, Utterance

INDEPENDENT = "--independent-speakers"
_MOSTLY = 2 / 3
_NARROW = 1 / 2
"""Numbers count as one label if their deviation is less than this share of the corpus's."""
_SCORED_FIRST: tuple[Split, ...] = "test", "dev", "train"


def in_groups(rows: Sequence[Utterance], *, independent: bool) -> list[Utterance]:
    """Fill in each row's group, for a corpus that will only be scored."""
    return _grouped(rows, Links() if independent else Links.among(rows, stratify=False))


def in_undivided_groups(
    rows: Sequence[Utterance],
    unsplit: Container[str],
    tasks: Mapping[str, Task],
    *,
    stratify: bool,
    independent: bool,
) -> tuple[list[Utterance], list[str]]:
    """Fill in the groups, so that no scored row is linked to another split, and give warnings."""
    links = Links() if independent else Links.among(rows, stratify)
    revealing = set[str]()
    for target, task in tasks.items() if links.cuts else ():
        own = [u.for_target(target) for u in rows]
        revealing |= _recordings_of_one_label(own, task == "classification")
    dropped = [u for u in rows if u.label and u.recording in revealing and links.is_cut(u)]
    rows = _in_given_splits(_grouped(_without(rows, dropped), links), unsplit)
    divided = list(_linked_to_scored_rows(rows, links))
    kept = _grouped(_without(rows, divided), links)
    return kept, [*_name_notes(rows, links), *_recording_notes(kept, links, dropped, divided)]


def _grouped(rows: Sequence[Utterance], links: Links) -> list[Utterance]:
    return [replace(u, group=group) for u, group in zip(rows, links.groups(rows), strict=True)]


def _without(rows: Sequence[Utterance], unwanted: Sequence[Utterance]) -> list[Utterance]:
    gone = set(map(id, unwanted))
    return [u for u in rows if id(u) not in gone]


def _recordings_of_one_label(rows: Sequence[Utterance], stratify: bool) -> set[str]:
    """Find the recordings whose rows mostly share a label, which their sound would give away.

    Test labels are ignored. The sound of a recording that is nearly the whole corpus tells nothing.
    """
    known = [u for u in rows if u.label and u.split != "test"]
    numbers = {} if stratify else read_numbers(u.label for u in known)
    labels = defaultdict(list)
    for u in known:
        labels[u.recording].append(u.label)

    def deviation(own: Sequence[str]) -> float:
        return float(np.std([numbers.get(label, 0) for label in own] or [0]))

    narrow = _NARROW * deviation([u.label for u in known])
    return {
        recording
        for recording, own in labels.items()
        if len(own) <= LARGEST_SHARE * len(known)
        and (max(Counter(own).values()) >= _MOSTLY * len(own) or deviation(own) < narrow)
    }


def _in_given_splits(rows: Sequence[Utterance], unsplit: Container[str]) -> list[Utterance]:
    """Let rows of the `unsplit` corpora join the split that their group has in another corpus."""
    given = {(u.group, u.split) for u in rows if u.corpus not in unsplit and u.label}

    def split_of(u: Utterance) -> Split:
        return next((split for split in _SCORED_FIRST if (u.group, split) in given), u.split)

    return [replace(u, split=split_of(u)) if u.corpus in unsplit else u for u in rows]


def _linked_to_scored_rows(rows: Sequence[Utterance], links: Links) -> Iterator[Utterance]:
    """Where the user's splits divide a link, its test side stays, or else its dev side."""
    owners: dict[Node, Split] = {}
    for split in _SCORED_FIRST:
        for u in (u for u in rows if u.split == split and u.label):
            # A speaker in two splits is a fault, which the audit has reported.
            nodes = [node for node in links.of(u) if node[0] != "voice"]
            if any(owners.get(node, split) != split for node in nodes):
                yield u
            else:
                owners |= dict.fromkeys(nodes, split)


def _name_notes(rows: Sequence[Utterance], links: Links) -> Iterator[str]:
    linked = {u.who for u in rows if links.person(u)[0] == "name"}
    local = {who.name for who in linked if who.recording}
    if names := {who.name for who in linked} - local:
        yield (
            f"Several corpora have a speaker called {listed(names)}. They may be the same people, "
            "so no split or fold divides them, but each corpus's is scored as a speaker of its "
            "own. If they are the same, --corpus-column '' makes all the data one corpus. If "
            f"not, you may pass {INDEPENDENT}."
        )
    if local:
        yield (
            f"Several recordings have a speaker called {listed(local)}. They may be the same "
            "people, so no split or fold divides them, but each recording's is scored as a "
            f"speaker of its own. If they are other people, you may pass {INDEPENDENT}."
        )
    if roles := {
        u.who.name for u in rows if u.who.recording and name_key(u.who.name) in links.roles
    }:
        yield (
            f"Speakers called {listed(roles)} are taken as other people in each recording, since "
            "too few groups would be left otherwise. If someone is in several, scores will be too "
            "good: give people their own names."
        )


def _recording_notes(
    kept: Sequence[Utterance],
    links: Links,
    dropped: Sequence[Utterance],
    divided: Sequence[Utterance],
) -> Iterator[str]:
    def speakers(rows: Sequence[Utterance]) -> str:
        return listed({u.speaker or "?" for u in rows})

    too_few = (
        "Speakers who share a recording belong on one side of every split and fold, but that "
        "would leave too few groups."
    )
    if dropped:
        yield (
            f"{too_few} So {len(dropped)} rows of {speakers(dropped)} are left out: their "
            "recordings mostly have one label each, which the sound would give away. "
            f"{INDEPENDENT} keeps them."
        )
    if cut := [u for u in kept if u.label and links.is_cut(u)]:
        yield (
            f"{too_few} So {len({u.recording for u in cut})} recordings of {speakers(cut)} may be "
            "on both sides. Labels vary within each, so its sound should not give them away."
        )
    if divided:
        yield (
            f"{len(divided)} rows of {speakers(divided)} ({where(divided)}) are left out, because "
            "the test or dev split has a speaker of the same name or a part of the same recording. "
            f"--split-column '' makes splits that keep such rows together, and {INDEPENDENT} takes "
            "yours as they are."
        )
