"""Links between rows that a split must not divide: the same person, or the same recording.

Speakers with the same name count as one person. Where links would leave too few groups, some of
them are *cut*.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from boaw_mlops.corpus.speakers import ROLE, common_names, name_key
from boaw_mlops.corpus.utterances import Utterance

JOINED = " + "
"""Between the speakers in the name of a group."""
LARGEST_SHARE = 0.8
"""A group with more of the rows leaves too few to train on when it is held out."""
_ENOUGH_GROUPS = 5
_LARGE_SHARE = 1 / 3
"""A group with more of the rows is divided if it can be, however many others there are."""
_PART_SHARE = 1 / 8
"""The share of all rows to which each part of a divided group may grow."""
_MOST_NAMED = 3

Node = tuple[str, str]
"""What a row is linked to: a kind (voice, name or recording), and its key."""


@dataclass(frozen=True)
class Links:
    names: frozenset[str] = frozenset()
    """The `name_key` of each name in several corpora, or local to several recordings."""
    roles: frozenset[str] = frozenset()
    """Names local to a recording that link nobody, since too few groups would be left."""
    recordings: frozenset[str] = frozenset()
    """The recordings with several segments. A whole file under two speakers is a duplicate."""
    cuts: frozenset[tuple[Node, str]] = frozenset()
    """Each person and recording that are not linked, since too few groups would be left."""

    @classmethod
    def among(cls, rows: Sequence[Utterance], stratify: bool) -> Self:
        homes = {(u.who.name, u.who.recording, u.corpus) for u in rows if u.who}
        names = {(name_key(name), *home) for name, *home in homes}
        spans = {(u.recording, u.start or 0, u.end, u.channel) for u in rows if u.recording}
        links = cls(
            names=_repeated(Counter(key for key, *_ in names)),
            recordings=_repeated(Counter(recording for recording, *_ in spans)),
        )
        return links._without_roles(rows, stratify)._with_cuts(rows, stratify)

    def person(self, row: Utterance) -> Node:
        key = name_key(row.who.name) if self.names else ""
        if key in self.names and not (row.who.recording and key in self.roles):
            return "name", key
        return "voice", row.voice

    def is_cut(self, row: Utterance) -> bool:
        return bool(self.cuts) and (self.person(row), row.recording) in self.cuts

    def of(self, row: Utterance) -> list[Node]:
        """Give the row's person, and its recording if that links it to others."""
        linked = row.recording in self.recordings and not self.is_cut(row)
        return [self.person(row), *([("recording", row.recording)] if linked else [])]

    def groups(self, rows: Sequence[Utterance]) -> list[str]:
        """Name each row's group after its speakers. A speaker who is alone keeps their name."""
        sets = _sets_of(("voice", u.voice) for u in rows)
        for u in rows:
            for node in self.of(u):
                sets.add(node)
                sets.merge(("voice", u.voice), node)
        names: dict[str, str] = {}
        for members in sets.subsets():
            voices = sorted(name for kind, name in members if kind == "voice")
            more = [f"{len(rest)} more"] if (rest := voices[_MOST_NAMED:]) else []
            names |= dict.fromkeys(voices, JOINED.join([*voices[:_MOST_NAMED], *more]))
        return [names[u.voice] for u in rows]

    def _without_roles(self, rows: Sequence[Utterance], stratify: bool) -> Self:
        """Treat a common name as a role, if as one person it would make too large a group."""
        local = {(name_key(u.who.name), u.recording) for u in rows if u.who.recording}
        usual = sorted({key for key, _ in local if ROLE.fullmatch(key)} & self.names)
        links = self
        for key in dict.fromkeys([*common_names(local), *usual]):
            groups = links._members(rows)
            own = next((g for g in groups if any(name_key(u.who.name) == key for u in g)), [])
            cut = {person for person, _ in links._with_cuts(rows, stratify).cuts}
            share = 1 / _ENOUGH_GROUPS if key in usual else LARGEST_SHARE
            if len(own) > share * len(rows) or ("name", key) in cut:
                links = replace(links, roles=links.roles | {key})
        return links

    def _with_cuts(self, rows: Sequence[Utterance], stratify: bool) -> Self:
        """Divide large groups into parts. Divide into persons what still cannot be held out."""
        if not self.recordings:
            return self
        groups, cuts = self._members(rows), set()
        needed = _cannot_be_held_out(groups, stratify)
        for group in groups:
            is_large = len(groups) < _ENOUGH_GROUPS or len(group) > _LARGE_SHARE * len(rows)
            if is_large or group in needed:
                cuts |= self._cuts_in(group, min(_PART_SHARE * len(rows), len(group) / 2))
        parts = replace(self, cuts=frozenset(cuts))._members(rows) if cuts else groups
        for group in _cannot_be_held_out(parts, stratify):
            cuts |= self._cuts_in(group, 0)
        return replace(self, cuts=frozenset(cuts))

    def _cuts_in(self, group: Sequence[Utterance], size: float) -> set[tuple[Node, str]]:
        """Build parts of up to `size` rows, and give the links that are left between them.

        Persons join in turn, those who share the fewest recordings first, so that an interviewer
        comes last. Unless `size` is 0, a person who speaks only with one part always joins it.
        """
        sizes = Counter(map(self.person, group))
        pairs = {(self.person(u), u.recording) for u in group if u.recording in self.recordings}
        persons_in, shared = Counter(recording for _, recording in pairs), defaultdict(list)
        for person, recording in sorted(pairs):
            if persons_in[recording] > 1:
                shared[person].append(recording)
        parts, owners = _sets_of(sizes), dict[str, Node]()
        for person in sorted(shared, key=lambda person: len(shared[person])):
            others = [owners.setdefault(recording, person) for recording in shared[person]]
            has_one_part = size and len({parts[other] for other in others}) == 1
            for other in others:
                total = sizes[parts[person]] + sizes[parts[other]]
                if (has_one_part or total <= size) and parts.merge(person, other):
                    sizes[parts[person]] = total
        return {(p, r) for p, own in shared.items() for r in own if parts[p] != parts[owners[r]]}

    def _members(self, rows: Sequence[Utterance]) -> list[list[Utterance]]:
        members = defaultdict(list)
        for u, group in zip(rows, self.groups(rows), strict=True):
            members[group].append(u)
        return list(members.values())


def _sets_of(nodes: Iterable[Node]) -> Any:
    from scipy.cluster.hierarchy import DisjointSet  # Listing audio needs no SciPy.

    return DisjointSet(nodes)


def _repeated(counts: Counter[str]) -> frozenset[str]:
    return frozenset(key for key, count in counts.items() if count > 1)


def _cannot_be_held_out(groups: Sequence[list[Utterance]], stratify: bool) -> list[list[Utterance]]:
    """Find the groups with nearly all rows, or with all training rows of a class."""
    classes = [{u.label if stratify else "" for u in g if u.split == "train"} for g in groups]
    holders, total = Counter(label for own in classes for label in own), sum(map(len, groups))
    return [
        group
        for group, own in zip(groups, classes, strict=True)
        if len(group) > LARGEST_SHARE * total or any(holders[label] == 1 for label in own)
    ]
