"""A test split for a corpus that has none, and what any test split needs to carry a score."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from boaw_mlops.corpus.audit.duplicates import MatchedRows
from boaw_mlops.corpus.splits.folds import classes_by_group, groups_by_class, shuffled
from boaw_mlops.corpus.utterances import Utterance

FEWEST_UTTERANCES = 8
FEWEST_OF_A_CLASS = 2
_TEST_SHARE = 0.2
_AMPLE = 100
"""So many utterances carry a score, however small a share of the corpus they are."""
_ATTEMPTS = 10
_TRAINING_SPEAKERS = 2
"""How many each class needs for cross-validation."""


@dataclass(frozen=True)
class _Needs:
    """The least that an automatic test split holds."""

    classes: frozenset[str]
    """Empty for regression."""
    size: int

    @classmethod
    def of(cls, utterances: Sequence[Utterance], stratify: bool) -> "_Needs":
        size = max(FEWEST_UTTERANCES, min(_AMPLE, int(len(utterances) * _TEST_SHARE / 2)))
        return cls(frozenset(u.label for u in utterances if stratify), size)

    def shortfall(self, labels: Counter[str]) -> int:
        """Give 0 if a test split with these counts of labels will do."""
        gaps = [FEWEST_OF_A_CLASS - labels[name] for name in self.classes]
        return sum(max(0, gap) for gap in (*gaps, self.size - labels.total(), 2 - len(labels)))

    def met_by(self, split: Sequence[Utterance]) -> bool:
        test = {u.digest or id(u): u.label for u in split if u.split == "test"}
        train = [u for u in split if u.split == "train"]
        counts = classes_by_group(train, bool(self.classes))
        groups = Counter(label for own in counts.values() for label in own)
        return (
            not self.shortfall(Counter(test.values()))
            and all(groups[name] >= _TRAINING_SPEAKERS for name in self.classes or [""])
            and len({u.label for u in train}) > 1
        )


def hold_out_groups(matched: MatchedRows, *, stratify: bool, seed: int) -> tuple[set[str], str]:
    """Choose test groups with about a fifth of the distinct rows, and say so.

    If no such split is found that can carry a score, choose none, and say why.
    """
    for chosen, needs in _candidates(matched, stratify, seed):
        split, _ = matched.distinct(chosen)
        if needs.met_by(split):
            tested = sorted({u.speaker for u in matched.utterances if u.group in chosen})
            note = (
                f"There is no split column, so {sum(u.split == 'test' for u in split)} of "
                f"{len(split)} utterances were held out as the test split (split_seed {seed}): "
                f"the speakers {', '.join(map(repr, tested))}. "
                "Add a `split` column to choose them yourself."
            )
            return chosen, note
    return set(), _why_none(matched.distinct()[0], stratify)


def _candidates(
    matched: MatchedRows, stratify: bool, seed: int
) -> Iterator[tuple[set[str], _Needs]]:
    """Yield test groups to try. After the first try, duplicates and stray speakers do not count."""
    needs = _Needs.of(matched.utterances, stratify)
    if chosen := _choose(matched.utterances, needs, seed):
        yield chosen, needs
    distinct, _ = matched.distinct()
    needs, strays = _Needs.of(distinct, stratify), _strays(distinct)
    regular, tried = [u for u in distinct if u.group not in strays], []
    for attempt in range(_ATTEMPTS):
        if (chosen := _choose(regular, needs, seed, attempt)) and chosen not in tried:
            tried.append(chosen)
            yield chosen, needs


def _choose(utterances: Sequence[Utterance], needs: _Needs, *seed: int) -> set[str]:
    """Choose groups to cover each class, then to reach the size, then for any need left.

    Choose none if the needs cannot be met.
    """
    classes = classes_by_group(utterances, bool(needs.classes))
    labels = classes_by_group(utterances, True)
    target = _TEST_SHARE * len(utterances)
    order = shuffled(labels, *seed)
    order.sort(key=lambda name: max(labels[name].total(), 1.5 * target))  # Very large ones last.
    groups_left = Counter(label for own in classes.values() for label in own)
    chosen: set[str] = set()
    tested: Counter[str] = Counter()

    def adds_class(own: Counter[str]) -> bool:
        return bool(own.keys() - tested.keys()) if needs.classes else not tested

    def comes_closer(own: Counter[str]) -> bool:
        return tested.total() + own.total() / 2 < target

    def meets_need(own: Counter[str]) -> bool:
        return needs.shortfall(tested + own) < needs.shortfall(tested)

    for wanted in (adds_class, comes_closer, meets_need):
        for group in order:
            leaves_enough = all(groups_left[c] > _TRAINING_SPEAKERS for c in classes[group])
            if group not in chosen and leaves_enough and wanted(labels[group]):
                chosen.add(group)
                tested.update(labels[group])
                groups_left.subtract(classes[group].keys())
    return set() if needs.shortfall(tested) else chosen


def _strays(utterances: Sequence[Utterance]) -> Mapping[str, int]:
    """Find speakers, often misspelt ones, with a tenth of what an average row's speaker has."""
    sizes = Counter(u.group for u in utterances)
    usual = sum(size**2 for size in sizes.values()) / max(1, len(utterances))
    return {group: size for group, size in sizes.items() if size <= usual / 10}


def _why_none(utterances: Sequence[Utterance], stratify: bool) -> str:
    need = f"{_Needs.of(utterances, stratify).size} distinct utterances with different labels"
    left = f"{_TRAINING_SPEAKERS} training speakers"
    if stratify:
        need, left = f"{need}, {FEWEST_OF_A_CLASS} of each class,", f"each class {left}"
    text = (
        "There is no split column, and too few speakers to spare a test split that can carry a "
        f"score. It needs {need} and must leave {left}."
    )
    groups = groups_by_class(utterances) if stratify else {}
    if scarce := [repr(name) for name, who in groups.items() if len(who) <= _TRAINING_SPEAKERS]:
        text += f" No speaker can be spared for {', '.join(scarce)}."
    if strays := [f"{name!r} ({size})" for name, size in sorted(_strays(utterances).items())]:
        text += (
            f" These speakers have very few utterances, and may be misspelt: {', '.join(strays)}."
        )
    if len({u.group for u in utterances}) < len({u.voice for u in utterances}):
        text += " Speakers who share a name or a recording count as one."
    return text
