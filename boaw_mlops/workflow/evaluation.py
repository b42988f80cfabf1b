"""A model's score on a corpus, over the rows that are new to it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, get_args

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.cache_limit import using_cache
from boaw_mlops.base.workers import Workers, local_workers
from boaw_mlops.corpus.audit.duplicates import MOSTLY, find_duplicates
from boaw_mlops.corpus.data import Data
from boaw_mlops.corpus.findings import about_target, listed, merged_notes
from boaw_mlops.corpus.loading import load_test_corpus
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.speakers import namesakes
from boaw_mlops.corpus.splits.groups import INDEPENDENT
from boaw_mlops.corpus.splits.holdout import FEWEST_UTTERANCES
from boaw_mlops.corpus.utterances import Corpus, Split, Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.learning.agreement import Agreement, describe_agreement
from boaw_mlops.learning.breakdown import Gap, GroupScore, group_notes
from boaw_mlops.learning.decision import Decision
from boaw_mlops.learning.scorecard import Scorecard
from boaw_mlops.learning.tasks import Classification, Task
from boaw_mlops.model.model import DEFAULT_HEAD, Model
from boaw_mlops.tracking.loading import ModelFolder, is_folder, load_model
from boaw_mlops.training.planning import naming, require_one_label_each
from boaw_mlops.training.results import Predictions
from boaw_mlops.workflow import score_tables as tables
from boaw_mlops.workflow.prediction import FeatureTables, answer, with_features

if TYPE_CHECKING:
    from boaw_mlops.registry.versions import Version

_Source = TypeVar("_Source", "Version", ModelFolder)
_SPLITS = (*get_args(Split), "all")


class TooFewNewRows(InputError):
    """Nearly all rows are of people or recordings that a model may know."""


class Score(tables.Result, Scorecard):
    model_uri: str
    agreement: Agreement | None = None
    groups: dict[str, dict[str, GroupScore]] = {}  # noqa: RUF012  Pydantic gives each its own.
    """By the manifest's other columns and their values."""
    gaps: dict[str, Gap] = {}  # noqa: RUF012
    warnings: list[str]
    """Among them, which rows were left out, and why."""

    def text(self, *, speakers: bool = False) -> str:
        rows = [
            tables.score_row(
                f"speaker {each.speaker}", each.utterances, self.metric, each.score, each.pearson
            )
            for each in self.speakers
            if speakers
        ]
        findings = group_notes(self.metric, self.groups, self.gaps, "Here")
        if self.agreement:
            findings.append(describe_agreement(self.metric, self.agreement, "Here"))
        return tables.paragraphs(
            tables.score_table([(self.model_uri, self)], rows),
            tables.detection_lines({self.model_uri: self}),
            tables.confusion_table(self),
            tables.group_table(self.metric, self.groups),
            "\n".join(findings),
        )

    def notes(self) -> list[str]:
        return [*self.warnings, *tables.cautions({self.model_uri: self})]


class Evaluation(Score):
    run_id: str | None
    """The run that holds this score. A folder's score is not logged."""


class TargetEvaluations(tables.Result):
    """What a model with several targets gets."""

    model_uri: str
    run_id: str | None
    targets: dict[str, Evaluation]

    def text(self, *, speakers: bool = False) -> str:
        """Speakers' own scores are too many to print, and stay in `targets`."""
        return tables.titled({name: own.text() for name, own in self.targets.items()})

    def notes(self) -> list[str]:
        return merged_notes({name: own.notes() for name, own in self.targets.items()})


@dataclass(frozen=True)
class Scored(Generic[_Source]):
    """Both mappings are by the names in `Corpus.targets`, for the targets that have labels."""

    version: _Source
    rows: Corpus
    predictions: Mapping[str, Predictions]
    cards: Mapping[str, Score]

    def log(self) -> dict[str, Evaluation]:
        run_id = None
        if not isinstance(self.version, ModelFolder):
            from boaw_mlops.registry.versions import log_evaluation

            run_id = log_evaluation(self.version, self.rows, self.predictions, self.cards)
        return {name: Evaluation(**dict(card), run_id=run_id) for name, card in self.cards.items()}


@dataclass(frozen=True)
class Candidate(Generic[_Source]):
    version: _Source
    model: Model

    @classmethod
    def load(cls, version: _Source) -> Self:
        return cls(version, load_model(version.uri))

    def for_other_corpus(self, features: FeatureTables | None) -> Self:
        return replace(self, model=with_features(self.model, features))

    def decision(self, target: str) -> Decision:
        return (self.model.heads[target] if target else self.model.head).decision

    def score(
        self, rows: Corpus, cache: Cache, workers: Workers, *, per_speaker: bool
    ) -> Scored[_Source]:
        """Score the answers that the served model would give."""
        views = {t: own for t in rows.targets if any((own := rows.for_target(t)).labels)}
        if per_speaker := per_speaker or any(self.decision(t).per_speaker for t in views):
            for target, own in views.items():
                with naming(target):
                    require_one_label_each(own)
        answers = answer(self.model, rows.utterances, cache, workers)
        predictions = {
            target: Predictions(
                self.decision(target).for_speakers() if per_speaker else self.decision(target),
                own.utterances,
                answers[target or next(iter(answers))],
            )
            for target, own in views.items()
        }
        cards = {target: self._card(own, rows) for target, own in predictions.items()}
        return Scored(self.version, rows, predictions, cards)

    def _card(self, predictions: Predictions, rows: Corpus) -> Score:
        return Score(
            **dict(predictions.scorecard),
            model_uri=self.version.uri,
            agreement=predictions.agreement(predictions.utterances),
            groups=predictions.groups,
            gaps=predictions.gaps,
            warnings=list(rows.warnings),
        )


def shared_targets(candidates: Sequence[Candidate[Any]]) -> list[str]:
    """Give the targets that all have. Sole targets need not have the same name, and get none."""
    heads = [candidate.model.heads for candidate in candidates]
    if all(len(own) == 1 for own in heads):
        return [""]
    return [name for name in heads[-1] if all(name in own for own in heads)]


def load_labelled(
    corpus: Data,
    candidates: Sequence[Candidate[Any]],
    data: DataSettings,
    cache: Cache,
    workers: Workers,
) -> Corpus:
    """Read the labels of these models' targets, or of those among them that `data` names."""
    targets, named = shared_targets(candidates), [*data.tasks, *filter(None, [data.label_column])]
    kinds = {target: candidates[-1].decision(target).task.kind for target in targets}
    if "" in kinds and named[1:]:
        raise InputError(f"This model has one target, but --target names {listed(named)}.")
    if "" in kinds:
        changes: dict[str, object] = {"target": None, "label_column": next(iter(named), None)}
    elif unknown := set(named) - set(targets):
        raise InputError(f"There is no target {listed(unknown)}. Choose from {listed(targets)}.")
    else:
        changes = {"target": tuple(f"{name}:{kinds[name]}" for name in named or targets)}
    data, task = data.model_copy(update=changes), kinds[targets[0]]
    column = next(iter(candidates[-1].model.heads))
    own = column if "" in kinds and column != DEFAULT_HEAD else ""
    return load_test_corpus(corpus, data, task=task, cache=cache, workers=workers, trained_on=own)


@using_cache()
def evaluate(
    model_uri: str | Path,
    corpus: Data,
    *,
    data: DataSettings | None = None,
    split: str | None = None,
    skip_unknown: bool = False,
    per_speaker: bool = False,
    features: FeatureTables | None = None,
    jobs: int | None = None,
) -> Evaluation | TargetEvaluations:
    """Score a model on a manifest, a folder or a DataFrame. A registered one has that logged.

    `split` is train, dev, test or all; by default, test if there are such rows, else all.
    Audio that the model or its borrowed codebooks learnt from is left out, also if re-encoded,
    with the other rows of its speakers. So are namesakes of its speakers and other parts of its
    recordings, if enough rows are left. Duplicates within the corpus count once.
    `skip_unknown` leaves out labels that the model does not know, which are otherwise refused.
    `per_speaker` scores one decision for each speaker, as is always done for a model trained so.
    A model with several targets is scored on each that the corpus has labels for.
    """
    cache = Cache.default()
    with _candidate(str(model_uri)) as candidate, local_workers(jobs) as workers:
        candidate = candidate.for_other_corpus(features)
        whole = load_labelled(corpus, [candidate], data := data or DataSettings(), cache, workers)
        rows = fair_rows(whole, [candidate], split, data, skip_unknown=skip_unknown)
        found = candidate.score(rows, cache, workers, per_speaker=per_speaker).log()
    first = next(iter(found.values()))
    if "" in found:
        return first
    return TargetEvaluations(model_uri=first.model_uri, run_id=first.run_id, targets=found)


@contextmanager
def _candidate(model_uri: str) -> Iterator[Candidate[Any]]:
    if is_folder(model_uri):
        yield Candidate.load(ModelFolder(model_uri))
        return
    from boaw_mlops.registry.versions import Version  # A folder needs no MLflow.
    from boaw_mlops.tracking.connection import connect

    with connect() as client:
        yield Candidate.load(Version.find(client, model_uri))


def fair_rows(
    corpus: Corpus,
    candidates: Sequence[Candidate[Any]],
    split: str | None,
    data: DataSettings,
    *,
    skip_unknown: bool,
) -> Corpus:
    """Choose labelled rows that are new to all these models. The warnings tell of each choice.

    For lack of others, one model is scored on people whom it may know. Two are never compared so.
    """
    rows = _without(_of_split(corpus, split), lambda u: not u.label, "without a label")
    rows = _without(rows, lambda u: u.chosen, "that a model chose for labelling, as hard")
    for candidate in candidates:
        rows = _without_training_audio(rows, corpus, candidate.version)
    rows = _without_duplicates(rows)
    for target in corpus.targets if rows else ():
        with naming(target):
            task = candidates[0].decision(target).task
            rows = _of_known_classes(rows, target, task, skip_unknown)
    for candidate in () if data.independent_speakers else candidates:
        rows = _unlinked(rows, candidate, compared=len(candidates) > 1)
    if not rows:
        reasons = "\n".join(rows.warnings)
        raise InputError(
            f"Nothing in the data can be scored.\n{reasons}\n"
            "Give a corpus with labelled audio of other speakers."
        )
    notes = {
        target: _too_few_labels(rows.for_target(target), candidates[0].decision(target).task)
        for target in corpus.targets
    }
    return replace(rows, warnings=(*rows.warnings, *merged_notes(notes)))


def _too_few_labels(rows: Corpus, task: Task) -> Iterator[str]:
    if not (labels := rows.labelled().labels):
        yield "No scored row has a label, so there is no score."
    elif len(labels) < FEWEST_UTTERANCES:
        yield f"Only {len(labels)} rows are scored, and a score needs at least {FEWEST_UTTERANCES}."
    elif task.kind == "regression" and len(set(labels)) == 1:
        yield f"Every scored label is {labels[0]}, so the correlation means nothing."


def _of_split(corpus: Corpus, split: str | None) -> Corpus:
    present = sorted({utterance.split for utterance in corpus.utterances})
    split = split or ("test" if "test" in present else "all")
    if split not in _SPLITS:
        raise InputError(f"There is no split {split!r}. Choose from {', '.join(_SPLITS)}.")
    if split == "all":
        return corpus
    if split not in present:
        raise InputError(
            f"The data has no labelled {split} rows. Use --split with {', '.join(present)} or all."
        )
    return _without(corpus, lambda u: u.split != split, f"outside the {split} split")


def _without_training_audio(
    rows: Corpus, corpus: Corpus, version: "Version | ModelFolder"
) -> Corpus:
    """Leave out what the model was certainly trained on: audio, and the speakers of that audio."""
    if isinstance(version, ModelFolder) and not version.knows_training_audio:
        note = (
            f"{version.uri} has no record of its training audio, so that audio cannot be left out. "
            "If the data has any of it, or of its speakers, this score flatters. "
            "`boaw export --training-audio` adds the record."
        )
        return replace(rows, warnings=(*rows.warnings, note))
    trained_on, speakers = version.training_audio(), version.training_speakers()
    recordings = trained_on.recordings_in(rows, speakers)
    # In a heard recording, a training speaker's name settles it. So does the lack of any name, if
    # the record is too old to say which part was trained_on.
    alike = namesakes((u.who for u in rows.utterances), speakers)
    audio = {u.digest for u in trained_on.among(rows)} | {
        u.digest
        for u in rows.utterances
        if u.recording in recordings
        and (u.who in alike if u.who else u.recording not in trained_on.spans)
    }
    rows = _without(rows, lambda u: u.digest in audio, f"that {version.uri} was trained on")
    # A turn that just overlaps a training turn is left out, but need not be of its speaker.
    voices = {u.speaker for u in trained_on.among(corpus, share=MOSTLY) if u.speaker}
    names = ", ".join(map(repr, sorted(voices.intersection(rows.speakers))))
    reason = f"of speakers whom {version.uri} heard in training ({names})"
    return _without(rows, lambda u: u.speaker in voices, reason)


def _unlinked(rows: Corpus, candidate: Candidate[Any], *, compared: bool) -> Corpus:
    """Leave out what a job would have kept on the side of the training rows."""

    def classes(corpus: Corpus) -> set[tuple[str, str]]:
        labels = {pair for u in corpus.utterances for pair in u.each_label.items() if pair[1]}
        return {(t, x) for t, x in labels if isinstance(candidate.decision(t).task, Classification)}

    version = candidate.version
    speakers = version.training_speakers()
    recordings = version.training_audio().recordings_in(rows, speakers)
    alike = namesakes((u.who for u in rows.utterances), speakers)
    names = listed(map(str, alike))
    links: dict[str, Callable[[Utterance], bool]] = {
        f"of speakers called {names}, as in the training of {version.uri}": (
            lambda u: u.who in alike
        ),
        f"from recordings of which {version.uri} heard a part": lambda u: u.recording in recordings,
    }
    for reason, is_linked in links.items():
        rest = _without(rows, is_linked, f"{reason}. {INDEPENDENT} would score them")
        if rest is rows or (len(rest) >= FEWEST_UTTERANCES and classes(rows) <= classes(rest)):
            rows = rest
        elif compared:
            raise TooFewNewRows(
                f"{len(rows) - len(rest)} of {len(rows)} rows are {reason}. A model that knows "
                "them would seem the better one, and too few others are left to compare on. If "
                f"they are other people, and no label goes with a recording, pass {INDEPENDENT}."
            )
        else:
            note = (
                f"{len(rows) - len(rest)} rows are {reason}. Too few others are left, so they are "
                "scored. If the model knows these people or recordings, this score flatters."
            )
            rows = replace(rows, warnings=(*rows.warnings, note))
    return rows


def _without_duplicates(rows: Corpus) -> Corpus:
    duplicates = {id(each) for each, _ in find_duplicates(rows.utterances)}
    return _without(rows, lambda u: id(u) in duplicates, "that repeat the audio of another row")


def _of_known_classes(rows: Corpus, target: str, task: Task, skip_unknown: bool) -> Corpus:
    if not isinstance(task, Classification):
        return rows
    labels = set(rows.for_target(target).labels) - {""}
    unknown = labels - set(task.classes)
    names = ", ".join(map(repr, sorted(unknown)))
    if unknown and not skip_unknown:
        raise InputError(
            f"The model does not know the labels {names}. Its classes are "
            f"{', '.join(map(repr, task.classes))}. Rename these with --map-labels, or leave "
            "their rows out with --skip-unknown."
        )
    if unknown:  # A row keeps its labels for the other targets.
        known = (
            u.with_labels({**u.each_label, target: ""}) if u.each_label[target] in unknown else u
            for u in rows.utterances
        )
        notes = [about_target(target, f"Left out the labels {names}.")] if target else []
        rows = Corpus(rows.source, tuple(known), (*rows.warnings, *notes))
        rows = _without(rows, lambda u: not u.label, f"with unknown labels ({names})")
    if absent := labels and [repr(name) for name in task.classes if name not in labels]:
        note = f"No scored row is {' or '.join(absent)}, so UAR covers only the other classes."
        return replace(rows, warnings=(*rows.warnings, about_target(target, note)))
    return rows


def _without(rows: Corpus, unwanted: Callable[[Utterance], bool], reason: str) -> Corpus:
    kept = tuple(utterance for utterance in rows.utterances if not unwanted(utterance))
    if len(kept) == len(rows):
        return rows
    note = f"Left out {len(rows) - len(kept)} of {len(rows)} rows: those {reason}."
    return Corpus(rows.source, kept, (*rows.warnings, note))
