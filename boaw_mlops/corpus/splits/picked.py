"""A corpus from `boaw label`, whose speakers may be unknown and whose clips a model has chosen.

Those clips are the hard ones, so they may train a model but never score it. Its labels are scarce,
so none is withheld for a test split: `training.planning` scores it by nested cross-validation.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from boaw_mlops.corpus.findings import listed
from boaw_mlops.corpus.splits.folds import groups_by_class
from boaw_mlops.corpus.utterances import THIS_COLLECTION, Utterance

FEWEST_GROUPS_OF_A_CLASS = 3
"""One for an outer fold, one for an inner fold, and one to learn from."""
_FEWEST_GROUPS, _LARGEST_SHARE = 10, 1 / 3


def with_picks(rows: Sequence[Utterance], *, stratify: bool) -> tuple[list[Utterance], list[str]]:
    """Take rows that have their groups. Give those to use, and warnings."""
    kept = [u for u in rows if not (u.chosen and u.split == "test")]
    notes = []
    if left_out := len(rows) - len(kept):
        notes.append(f"{left_out} test rows are left out, because a model chose them as hard.")
    if any(u.chosen for u in kept) and not any(u.split == "test" for u in kept):
        notes.append(
            f"A model chose {sum(u.chosen for u in kept)} of the {len(kept)} clips as hard. They "
            "count in the CV score, but not in the nested one."
        )
    unknown = [u for u in kept if not u.speaker]
    if unknown and not _have_enough_groups(kept, stratify):
        kept = [u if u.speaker else replace(u, group=f"? {u.digest}") for u in kept]
    if unknown:
        notes.append(f"{THIS_COLLECTION} For that, add a column `speaker`.")
    sizes = Counter(u.label for u in kept if u.split == "train")
    if stratify and (few := [name for name, n in sizes.items() if n < FEWEST_GROUPS_OF_A_CLASS]):
        notes.append(
            f"A score needs {FEWEST_GROUPS_OF_A_CLASS} clips of each class. Label more of "
            f"{listed(few)}, or drop them with --map-labels CLASS=."
        )
    return kept, notes


def _have_enough_groups(rows: Sequence[Utterance], stratify: bool) -> bool:
    """Tell whether nested folds can keep each recording whole."""
    train = [u for u in rows if u.split == "train"]
    sizes = Counter(u.group for u in train)
    of_classes = groups_by_class(train).values() if stratify else []
    return (
        len(sizes) >= _FEWEST_GROUPS
        and max(sizes.values()) <= _LARGEST_SHARE * len(train)
        and all(len(groups) >= FEWEST_GROUPS_OF_A_CLASS for groups in of_classes)
    )
