"""The folds that a job's settings give a corpus: those of the search, and outer ones."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from shlex import quote

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.config.settings import Settings
from boaw_mlops.corpus.findings import listed
from boaw_mlops.corpus.splits.folds import Fold, group_folds, make_folds
from boaw_mlops.corpus.splits.groups import INDEPENDENT
from boaw_mlops.corpus.splits.links import JOINED
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.errors import InputError

_FEWEST_SHARED = 4
"""Fewer inner folds would each train on too little to choose settings for the whole."""
_PARTS = 1, 3, 10
_MOST_LOST = 1 / 3
"""The model for a left-out corpus may go without this share of the other corpora's rows."""


@dataclass(frozen=True)
class OuterFold:
    """Utterances that are scored by a model whose whole search left them out."""

    name: str
    test: Corpus
    inner: Sequence[Fold]
    """The folds of that search. They index all the job's train and dev utterances."""


def search_folds(training: Corpus, settings: Settings) -> list[Fold]:
    return _folds(training, settings, settings.folds)


def rows_in(folds: Sequence[Fold]) -> Array:
    return np.unique(np.concatenate([np.r_[fold.train, fold.held_out] for fold in folds]))


def labelled_folds(training: Corpus, folds: Sequence[Fold]) -> list[Fold]:
    """Keep the rows that have this corpus's label, and the folds that hold out some of them."""
    known = np.array(training.labels) != ""
    kept = [Fold(f.train[known[f.train]], f.held_out[known[f.held_out]]) for f in folds]
    if not (kept := [fold for fold in kept if len(fold.held_out)]):
        raise InputError("No row by which settings are chosen has a label. Label some dev rows.")
    return kept


def outer_folds(corpus: Corpus, settings: Settings, n_folds: int | None) -> list[OuterFold]:
    """Leave out each corpus or each of `n_folds` sets of speakers, if either is asked for."""
    if settings.leave_corpus_out:
        return _by_corpus(corpus, settings)
    if not n_folds:
        return []
    if corpus.only("dev"):
        raise InputError(
            "--outer-folds scores a search by cross-validation, but this corpus would be searched "
            "on its dev split. Call the dev rows train, or pass --split-column ''."
        )
    try:
        return _by_speaker(corpus.only("train"), settings, n_folds)
    except InputError as error:
        other = workable_outer_folds(corpus, settings)
        joined = {group for group in corpus.groups if JOINED in group}
        cause = f"\nEach of {listed(joined)} counts as one speaker, unless you pass {INDEPENDENT}."
        raise InputError(
            f"With --outer-folds {n_folds}, too few speakers are left for the inner search. "
            f"{f'Use --outer-folds {other}' if other else 'Add speakers'}, or leave the option "
            f"out. {error}{cause if joined else ''}"
        ) from None


def workable_outer_folds(corpus: Corpus, settings: Settings) -> int | None:
    """Give a value of ``--outer-folds`` that a job would accept, if there is one."""
    # Borrowed codebooks may have been learnt from audio that nested CV would score.
    if not corpus.only("dev") and not settings.codebook:
        for n_folds in (5, 10, len(set(corpus.groups))):
            with suppress(InputError):
                return len(_by_speaker(corpus.only("train"), settings, n_folds))
    return None


def _by_speaker(training: Corpus, settings: Settings, n_folds: int) -> list[OuterFold]:
    folds = _folds(training, settings, n_folds)
    return [
        OuterFold(
            f"outer fold {number}",
            scored,
            _other_folds(training, settings, folds, fold)
            or _within(training, settings, fold.train),
        )
        for number, fold in enumerate(folds, start=1)
        if (scored := training.take(i for i in fold.held_out if not training.utterances[i].chosen))
    ]


def _other_folds(
    training: Corpus, settings: Settings, folds: Sequence[Fold], outer: Fold
) -> list[Fold]:
    """Search on the other outer folds, if they will do.

    A member that learnt without two folds then serves the searches of both, which halves the work.
    """
    inner = [
        Fold(np.intersect1d(f.train, outer.train), f.held_out) for f in folds if f is not outer
    ]
    strata, rows = _strata(training, settings)
    labels = np.array(strata.labels)
    whole = all({*labels[np.isin(rows, f.train)]} == {*labels} for f in inner)
    return inner if whole and _FEWEST_SHARED <= len(inner) <= settings.folds else []


def _by_corpus(corpus: Corpus, settings: Settings) -> list[OuterFold]:
    training, names = corpus.only("train", "dev"), sorted({u.corpus for u in corpus.utterances})
    if len(names) < 2:
        raise InputError("--leave-corpus-out needs several corpora: boaw run DATA DATA ...")
    if len(trained := {u.corpus for u in training.utterances}) < 2:
        raise InputError(
            f"--leave-corpus-out needs training rows in several corpora, but only {min(trained)} "
            "has any. To train on test rows too, pass --split-column ''."
        )
    for target, own_settings in settings.by_target().items():
        if own_settings.task == "classification":
            _check_shared_classes(training.for_target(target).labelled())
    outer = []
    for name in names:
        scorable = ((i, u) for i, u in enumerate(corpus.utterances) if u.label and not u.chosen)
        own = corpus.take(i for i, u in scorable if u.corpus == name)
        outer += _without_corpus(name, own, training, settings)
    return [fold for fold in outer if fold.test]


def _without_corpus(
    name: str, own: Corpus, training: Corpus, settings: Settings
) -> list[OuterFold]:
    """Score a corpus by a model from the others, less the groups of speakers that it has too.

    Where those are many, it is scored in parts, each by a model that lacks only that part's groups.
    """
    others = np.flatnonzero([u.corpus != name for u in training.utterances])
    groups = training.take(others).groups

    def scoring(part: Corpus, title: str) -> OuterFold:
        inner = _within(training, settings, others[~np.isin(groups, part.groups)])
        held_out = training.take(np.concatenate([fold.held_out for fold in inner]))
        if len(labels := set(held_out.labels)) == 1:
            raise InputError(
                f"Of the rest, every row by which settings are chosen has the label "
                f"{min(labels)!r}. Add other rows, or ignore dev splits with --split-column ''."
            )
        return OuterFold(title, part, inner)

    def in_parts(count: int) -> list[OuterFold]:
        if count == 1:
            return [scoring(own, f"without {name}")]
        folds = group_folds(own.utterances, False, settings.seed, count)
        return [
            scoring(own.take(fold.held_out), f"without {name}, part {number}")
            for number, fold in enumerate(folds, start=1)
        ]

    lost = np.isin(groups, own.groups).mean()
    *fewer, most = [n for n in _PARTS if lost <= n * _MOST_LOST] if lost else [1]
    for count in fewer:
        with suppress(InputError):
            return in_parts(count)
    try:
        return in_parts(most)
    except InputError as error:
        cause = (
            f"\nSpeakers who share a name or a recording with one of {name} are left out too. If "
            f"they are other people, pass {INDEPENDENT}."
        )
        reason = f"Without {name}, too little is left to train on. {error}"
        raise InputError(reason + (cause if lost else "")) from None


def _check_shared_classes(training: Corpus) -> None:
    homes = {label: set[str]() for label in sorted(set(training.labels))}
    for utterance in training.utterances:
        homes[utterance.label].add(utterance.corpus)
    if lonely := {label: min(names) for label, names in homes.items() if len(names) == 1}:
        raise InputError(
            "A model from the other corpora could never answer "
            f"{', '.join(f'{label!r} (only in {name})' for label, name in lonely.items())}. "
            "With --map-labels, give such classes a shared name (FROM=TO) or drop them: "
            f"--map-labels {quote(','.join(f'{label}=' for label in lonely))}"
        )


def _within(training: Corpus, settings: Settings, rows: Array) -> list[Fold]:
    folds = search_folds(training.take(rows), settings)
    return [Fold(rows[fold.train], rows[fold.held_out]) for fold in folds]


def _folds(training: Corpus, settings: Settings, max_folds: int) -> list[Fold]:
    stratify = settings.task == "classification" or bool(settings.data.target)
    strata, rows = _strata(training, settings)
    folds = make_folds(strata, stratify=stratify, seed=settings.seed, max_folds=max_folds)
    return [Fold(np.unique(rows[f.train]), np.unique(rows[f.held_out])) for f in folds]


def _strata(training: Corpus, settings: Settings) -> tuple[Corpus, Array]:
    """List each row once for each of its labels, and give each entry's row.

    An entry's label is its class or, for a number, only its target. So folds that train on all
    these labels serve every target.
    """
    tasks = {target: own.task for target, own in settings.by_target().items()}
    entries, rows = [], []
    for row, u in enumerate(training.utterances):
        for target, label in u.each_label.items():
            if label:
                parts = target, label if tasks[target] == "classification" else ""
                entries.append(replace(u, label=": ".join(filter(None, parts))))
                rows.append(row)
    return replace(training, utterances=tuple(entries)), np.array(rows, int)
