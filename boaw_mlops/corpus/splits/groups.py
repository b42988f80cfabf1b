"""Who may not be divided. Splits and folds are made of the groups that are found here.

Rows are *linked* by their speaker, by a name that speakers of several corpora have, and by a
recording of which they are different parts. A *group* is all that is linked, however indirectly.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import scipy

from boaw_mlops.corpus.findings import listed, where
from boaw_mlops.corpus.speakers import name_key
from boaw_mlops.corpus.splits.counts import JOINED
from boaw_mlops.corpus.utterances import Split, Utterance

INDEPENDENT = "--independent-speakers"
_LARGEST_SHARE = 0.8
"""A group with more of the rows leaves too few to train on when it is held out."""
_MOST_NAMED = 3
_SCORED_FIRST: tuple[Split, ...] = "test", "dev", "train"


@dataclass(frozen=True)
class _Links:
    names: frozenset[str] = frozenset()
    """The `name_key` of each name that is in several corpora."""
    recordings: frozenset[str] = frozenset()
    """Those with several parts. A whole file under two speakers is a copy, and is left out."""
    exempt: frozenset[str] = frozenset()
    """The voices that their recordings do not link, since too few groups would be left."""

    @classmethod
    def among(cls, rows: Sequence[Utterance], stratify: bool) -> Self:
        cells = {(u.who.cell, u.corpus) for u in rows if u.who}
        names = Counter(key for key, _ in {(name_key(cell), corpus) for cell, corpus in cells})
        spans = {(u.recording, u.start or 0, u.end, u.channel) for u in rows if u.recording}
        parts = Counter(recording for recording, *_ in spans)
        links = cls(_repeated(names), _repeated(parts))
        while voices := links._to_exempt(rows, stratify):
            links = replace(links, exempt=links.exempt | voices)
        return links

    def of(self, row: Utterance) -> set[tuple[str, str]]:
        """Give what links the row to those of other speakers."""
        links = set()
        if self.names and (key := name_key(row.who.cell)) in self.names:
            links.add(("name", key))
        if row.recording in self.recordings and row.voice not in self.exempt:
            links.add(("recording", row.recording))
        return links

    def groups(self, rows: Sequence[Utterance]) -> list[str]:
        """Name each row's group after its speakers. A speaker who is alone keeps their name."""
        sets = scipy.cluster.hierarchy.DisjointSet(("voice", u.voice) for u in rows)
        for u in rows:
            for link in self.of(u):
                sets.add(link)
                sets.merge(("voice", u.voice), link)
        names: dict[str, str] = {}
        for members in sets.subsets():
            voices = sorted(name for kind, name in members if kind == "voice")
            more = [f"{len(rest)} more"] if (rest := voices[_MOST_NAMED:]) else []
            names |= dict.fromkeys(voices, JOINED.join([*voices[:_MOST_NAMED], *more]))
        return [names[u.voice] for u in rows]

    def to_leave_out(self, rows: Sequence[Utterance]) -> set[str]:
        """Find the exempt voices whose recordings each have one label, and another speaker.

        The sound of those recordings would give their labels away, and needs no second voice.
        """
        labels, others = defaultdict(set), set()
        for u in rows if self.exempt else ():
            if u.split != "test":
                labels[u.recording].add(u.label)
            if u.voice not in self.exempt:
                others.add(u.recording)
        return set(self.exempt) - {
            u.voice
            for u in rows
            if u.recording in self.recordings
            and (len(labels[u.recording]) > 1 or u.recording not in others)
        }

    def _to_exempt(self, rows: Sequence[Utterance], stratify: bool) -> set[str]:
        """In each group that could not be held out, find who shares the most recordings."""
        groups = self.groups(rows) if self.recordings else []
        holders, voices_in = defaultdict(set), defaultdict(set)
        for u, group in zip(rows, groups, strict=False):
            if u.split == "train":
                holders[u.label if stratify else ""].add(group)
            if ("recording", u.recording) in self.of(u):
                voices_in[group, u.recording].add(u.voice)
        too_large = {group for own in holders.values() if len(own) == 1 for group in own}
        too_large |= {g for g, n in Counter(groups).items() if n > _LARGEST_SHARE * len(rows)}
        shared: dict[str, Counter[str]] = defaultdict(Counter)
        for (group, _), voices in voices_in.items():
            if group in too_large and len(voices) > 1:
                shared[group].update(voices)
        most = {group: max(counts.values()) for group, counts in shared.items()}
        return {voice for group in shared for voice, n in shared[group].items() if n == most[group]}


def in_groups(rows: Sequence[Utterance], *, independent: bool) -> list[Utterance]:
    """Fill in the groups of rows that will only be scored."""
    return _grouped(rows, _Links() if independent else _Links.among(rows, stratify=False))


def in_undivided_groups(
    rows: Sequence[Utterance], unsplit: Container[str], *, stratify: bool, independent: bool
) -> tuple[list[Utterance], list[str]]:
    """Fill in the groups, so that no scored row is linked to another split, and give warnings.

    Rows of the `unsplit` corpora join the split that their group has in another corpus. Where the
    user's own splits divide a link, only the rows of its test side stay, or else of its dev side.
    """
    links = _Links() if independent else _Links.among(rows, stratify)
    dropped = links.to_leave_out(rows)
    rows = _grouped([u for u in rows if u.voice not in dropped or not u.label], links)
    given = {(u.group, u.split) for u in rows if u.corpus not in unsplit and u.label}

    def split_of(u: Utterance) -> Split:
        splits = (split for split in _SCORED_FIRST if (u.group, split) in given)
        return next(splits, u.split) if u.corpus in unsplit else u.split

    rows = [replace(u, split=split_of(u)) for u in rows]
    owners: dict[tuple[str, str], Split] = {}
    left_out = set()
    for split in _SCORED_FIRST:
        for u in (u for u in rows if u.split == split and u.label):
            if any(owners.get(link, split) != split for link in links.of(u)):
                left_out.add(id(u))
            else:
                owners |= dict.fromkeys(links.of(u), split)
    kept = _grouped([u for u in rows if id(u) not in left_out], links)
    return kept, list(_notes(rows, [u for u in rows if id(u) in left_out], links, dropped))


def _grouped(rows: Sequence[Utterance], links: _Links) -> list[Utterance]:
    return [replace(u, group=group) for u, group in zip(rows, links.groups(rows), strict=True)]


def _repeated(counts: Counter[str]) -> frozenset[str]:
    return frozenset(key for key, count in counts.items() if count > 1)


def _notes(
    rows: Sequence[Utterance], left_out: Sequence[Utterance], links: _Links, dropped: set[str]
) -> Iterator[str]:
    if names := {s.cell for s in {u.who for u in rows} if name_key(s.cell) in links.names}:
        yield (
            f"Several corpora have a speaker called {listed(names)}. They may be the same people, "
            "so no split or fold divides them, but each corpus's is scored as a speaker of its "
            "own. If they are the same, --corpus-column '' makes all the data one corpus. If "
            f"not, you may pass {INDEPENDENT}."
        )
    too_few = (
        "Speakers who share a recording belong on one side of every split and fold, but that "
        "would leave too few groups."
    )
    if dropped:
        yield (
            f"{too_few} So the rows of {listed(dropped)} are left out: each of their recordings "
            f"has one label, which its sound would give away. {INDEPENDENT} keeps them."
        )
    if exempt := {u.speaker or "?" for u in rows if u.label and u.voice in links.exempt}:
        yield (
            f"{too_few} So the recordings of {listed(exempt)} may be on both sides. If a label "
            "goes with the recording, the scores are too good: add recordings of other people."
        )
    if left_out:
        yield (
            f"{len(left_out)} rows of {listed({u.speaker or '?' for u in left_out})} "
            f"({where(left_out)}) are left out, because the test or dev split has a speaker of the "
            "same name or a part of the same recording. --split-column '' makes splits that keep "
            f"such rows together, and {INDEPENDENT} takes yours as they are."
        )
