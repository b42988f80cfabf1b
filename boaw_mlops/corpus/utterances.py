"""What a corpus is, as it is read and once it has been audited and split."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from boaw_mlops.base.display import headline
from boaw_mlops.base.records import digest
from boaw_mlops.corpus.audio import Format
from boaw_mlops.corpus.speakers import Speaker
from boaw_mlops.corpus.text import Split as Split
from boaw_mlops.corpus.text import Task as Task

PICKED, RANDOM, MODEL = "picked", "random", "model"
"""The column in which `boaw label` says how a clip came to be labelled, and its two values."""
THIS_COLLECTION = "The score holds for this collection of recordings, and not for new voices."
_MOST_SHOWN = 12


@dataclass(frozen=True, kw_only=True)
class Utterance:
    """One recording, or one segment of a recording."""

    file: str
    """The name as the user wrote it."""
    path: Path
    """Absolute."""
    start: float | None = None
    end: float | None = None
    channel: int | None = None
    """Counted from 1. None is all channels, mixed."""
    label: str = ""
    """Empty if unlabelled. For regression, text that `float` reads. With `labels`, all of them."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """The label of each target, if `--target` names several."""
    votes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The raters' labels, under the keys of `each_label`."""
    who: Speaker = Speaker()  # noqa: RUF009  It is frozen.
    group: str = ""
    """Names the set of speakers that no split or fold divides. `splits.groups` fills it."""
    corpus: str = ""
    """Empty unless there are several."""
    split: Split = "train"
    table: str = ""
    """The table that has its row, where there are several."""
    row: int = 0
    """Where the user finds it: the row number that a spreadsheet would show; 0 in a folder."""
    extras: Mapping[str, str] = field(default_factory=dict)
    """The manifest's other columns."""
    annotation: str = ""
    """Identifies the annotation that marks this segment. Empty in a plain table."""
    skipped: bool = False
    """Whether it is listed only to get a row without an answer. Its audio is not read."""

    digest: str = ""
    """The digest of the decoded samples. Measuring fills this field and those below it."""
    fingerprint: str = ""
    """Nearly the same in a lossy or rescaled duplicate. Silence and steady tones have none."""
    recording: str = ""
    """The digest of the whole file."""
    seconds: float = 0.0
    format: Format = Format()  # noqa: RUF009  A tuple is immutable.
    bandwidth: int = 0
    """In Hz."""
    silent: bool = False

    @property
    def each_label(self) -> Mapping[str, str]:
        """By target. A sole target has the name ""."""
        return self.labels or {"": self.label}

    def with_labels(self, each_label: Mapping[str, str]) -> Self:
        return replace(self, **label_fields(each_label))

    def for_target(self, target: str) -> Self:
        """Give the row as a job for this target alone would read it."""
        if not self.labels:
            return self
        others = dict(self.labels)
        label, votes = others.pop(target), {"": self.votes[target]} if self.votes else {}
        return replace(self, label=label, labels={}, votes=votes, extras={**self.extras, **others})

    @property
    def span(self) -> tuple[Path, int | None, float, float | None]:
        """What rows with the very same audio have in common, before it is decoded."""
        return self.path, self.channel, self.start or 0, self.end

    @property
    def speaker(self) -> str:
        """`who` as text, such as ``emodb/03``. Empty if unknown."""
        return str(self.who)

    @property
    def voice(self) -> str:
        """The speaker, or a stand-in for an unknown one: its recording and split."""
        return self.speaker or f"? {self.split} {self.recording}"

    @property
    def picked(self) -> str:
        """`RANDOM` or `MODEL`. Empty unless it was offered for labelling."""
        cells = (cell.casefold() for name, cell in self.extras.items() if name.casefold() == PICKED)
        return next((cell for cell in cells if cell in (RANDOM, MODEL)), "")

    @property
    def chosen(self) -> bool:
        """Whether a model chose it as hard, so that a score on it would mislead."""
        return self.picked == MODEL

    @property
    def place(self) -> str:
        """Name the utterance in a message.

        >>> Utterance(file="a.wav", path=Path("/a.wav"), row=7, start=1.5, end=3).place
        'row 7 (a.wav, 1.5 s to 3 s)'
        """
        name = self.file
        if self.start or self.end is not None:
            end = "the end" if self.end is None else f"{self.end:.10g} s"
            name += f", {self.start or 0:.10g} s to {end}"
        if self.channel:
            name += f", channel {self.channel}"
        table = f" of {self.table}" if self.table else ""
        return f"row {self.row}{table} ({name})" if self.row else name


def label_fields(each_label: Mapping[str, str]) -> dict[str, Any]:
    """Give an `Utterance`'s fields for these labels. Two rows then differ if any label does."""
    if "" in each_label:
        return {"label": each_label[""]}
    joined = " | ".join(each_label.values()) if any(each_label.values()) else ""
    return {"label": joined, "labels": each_label}


@dataclass(frozen=True)
class Manifest:
    """Utterances in the user's order, before the audit."""

    source: Path
    subject: str
    """What a message calls the data."""
    utterances: list[Utterance]
    unsplit: frozenset[str]
    """The corpora that came without splits."""
    complete: bool
    """Whether every table has the columns that it needs."""

    @property
    def picked(self) -> bool:
        return any(u.picked for u in self.utterances)

    def needing_speakers(self, rows: Sequence[Utterance]) -> list[Utterance]:
        """Give the rows that will be dealt into folds or a test split, which goes by speaker."""
        if self.picked:
            return []
        has_dev = any(u.split == "dev" for u in rows)
        return [u for u in rows if u.split == "train" and (u.corpus in self.unsplit or not has_dev)]


@dataclass(frozen=True)
class Corpus:
    """Utterances in an order that depends on their content alone, not on the manifest's rows."""

    source: Path
    utterances: tuple[Utterance, ...]
    warnings: tuple[str, ...] = ()
    automatic_test: bool = False
    """Whether it came without splits, and its test speakers were chosen here."""

    @classmethod
    def of(cls, source: Path, rows: Iterable[Utterance], warnings: Iterable[str] = ()) -> Self:
        # Only test rows can share a digest, so no label moves a train or dev row.
        ordered = sorted(rows, key=lambda u: (u.digest, u.speaker, u.label, u.file))
        return cls(source.expanduser().absolute(), tuple(ordered), tuple(warnings))

    def __repr__(self) -> str:
        def commonest(values: Iterable[str]) -> str:
            counts = Counter(filter(None, values))
            shown = [f"{value} ({count})" for value, count in counts.most_common(_MOST_SHOWN)]
            return ", ".join([*shown, "..."] if len(counts) > _MOST_SHOWN else shown)

        minutes = sum(utterance.seconds for utterance in self.utterances) / 60
        speakers = len(set(self.speakers) - {""})
        lines = [
            f"{self.source}: {len(self)} utterances, {speakers} speakers, {minutes:.1f} minutes",
            f"splits: {commonest(utterance.split for utterance in self.utterances)}",
            *(
                f"{name or 'labels'}: {commonest(self.for_target(name).labels)}"
                for name in self.targets
            ),
        ]
        return "\n".join([*lines, *map(headline, self.warnings)])

    def __len__(self) -> int:
        return len(self.utterances)

    @property
    def labels(self) -> list[str]:
        return [utterance.label for utterance in self.utterances]

    @property
    def targets(self) -> list[str]:
        """Their names, or "" for a sole one."""
        return list(self.utterances[0].each_label) if self.utterances else [""]

    @property
    def speakers(self) -> list[str]:
        return [utterance.speaker for utterance in self.utterances]

    @property
    def groups(self) -> list[str]:
        return [utterance.group for utterance in self.utterances]

    @property
    def picked(self) -> bool:
        """Whether it comes from `boaw label`."""
        return any(u.picked for u in self.utterances)

    @property
    def digest(self) -> str:
        """Changes with the audio, labels, speakers or splits; not with paths or row order."""
        return digest([(u.digest, u.label, u.speaker, u.split) for u in self.utterances])

    def only(self, *splits: Split) -> Self:
        return replace(self, utterances=tuple(u for u in self.utterances if u.split in splits))

    def for_target(self, target: str) -> Self:
        return replace(self, utterances=tuple(u.for_target(target) for u in self.utterances))

    def with_targets(self, names: Sequence[str]) -> Self:
        """Keep the labels of these targets. A sole target gets the name, and no votes."""
        rows = (
            replace(u, votes=u.votes if u.labels else {}).with_labels(
                {name: u.labels.get(name, u.label) for name in names}
            )
            for u in self.utterances
        )
        return replace(self, utterances=tuple(rows))

    def labelled(self) -> Self:
        return replace(self, utterances=tuple(u for u in self.utterances if u.label))

    def take(self, rows: Iterable[int]) -> Self:
        return replace(self, utterances=tuple(self.utterances[row] for row in rows))
