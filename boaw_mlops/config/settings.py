"""The settings of a job: a preset, then a TOML file, then single changes, each over the last."""

import tomllib
from collections.abc import Iterator, Mapping
from functools import reduce
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, StringConstraints, ValidationError, model_validator

from boaw_mlops.base.records import R, Record
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.errors import InputError
from boaw_mlops.learning.selection import Rule
from boaw_mlops.poolers import BoawStream, Stream
from boaw_mlops.waveform.preparation import Preparation

StreamName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,39}$")]
LARGE_CORPUS = 800
"""In training utterances."""


class SearchSettings(Record):
    sampler: Literal["grid", "tpe"] = "grid"
    trials: PositiveInt = 20
    """TPE's budget for each stream."""
    rule: Rule = "steady"
    prune: bool = True
    """Leave out large C and N once the score has peaked, and cut a hopeless stream short."""


class AugmentationSettings(Record):
    copies: int = Field(2, ge=0, le=20)
    """Degraded copies of each training utterance."""
    minutes: float = Field(0, ge=0, allow_inf_nan=False)
    """The most audio in all copies, or 0 for no limit. A larger corpus has copies of a sample."""
    seed: int = Field(0, ge=0, le=2**31)
    """Apart from the job's, so that jobs which differ in that share their features."""
    noise: Path | None = None
    """A folder of the user's own noise."""
    rooms: Path | None = None
    """A folder of the user's own impulse responses."""

    @model_validator(mode="after")
    def _sounds_are_used(self) -> Self:
        if (self.noise or self.rooms) and not self.copies:
            raise ValueError("noise and rooms need at least one copy. Set augmentation.copies")
        return self


class Settings(Record):
    task: Literal["classification", "regression"] = "classification"
    round: bool = True
    """In regression, round and clip the predictions if all labels are whole numbers."""
    seed: int = Field(0, ge=0, le=2**31)
    split_seed: int = Field(0, ge=0, le=2**31)
    """Chooses the test speakers of a corpus without splits, which `seed` leaves alone."""
    folds: int = Field(10, ge=2)
    """Up to this many speakers, each is a fold. More are grouped into this many folds."""
    outer_folds: int | None = Field(None, ge=2)
    leave_corpus_out: bool = False
    per_speaker: bool = False
    """Give each speaker one decision, from all their utterances."""
    positive: str | None = Field(None, coerce_numbers_to_str=True)
    """Of two classes, the one to detect."""
    sensitivity: float | None = Field(None, gt=0, le=1)
    """The share of the positive class that the threshold must catch in held-out predictions."""
    speaker_scaling: bool = False
    min_speaker_utterances: int = Field(8, ge=2)
    """A speaker with fewer is scaled globally."""
    spare_one_mood: bool = True
    """Also scale a speaker globally who seems to show only one or two of the labels."""
    codebook: str | None = None
    """The URI of codebooks from `boaw codebook`, or of a model with x-vector networks."""
    pieces: bool = True
    """Hear an utterance in pieces if it is unlike the usual ones. Otherwise all are whole."""
    decline_unfamiliar: bool = True
    """Decline sound that is nothing like the training audio."""
    robustness_clips: int = Field(40, ge=0)
    """The most held-out clips that are scored under each simulated condition."""
    data: DataSettings = DataSettings()
    audio: Preparation = Preparation()
    augmentation: AugmentationSettings = AugmentationSettings()
    search: SearchSettings = SearchSettings()
    streams: dict[StreamName, Stream] = Field(min_length=1)

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.outer_folds and self.leave_corpus_out:
            raise ValueError("--leave-corpus-out makes the outer folds. Leave out --outer-folds")
        if self.task == "regression" and (self.positive or self.sensitivity):
            raise ValueError("--positive and --sensitivity are for two classes, not regression")
        return self

    @property
    def hears_audio(self) -> bool:
        """Whether any stream's features come from the audio, and not from the user's tables."""
        return any(stream.frontend.kind != "table" for stream in self.streams.values())

    def by_target(self) -> dict[str, Self]:
        """Give the settings of each head. A sole target has the name ""."""
        return {
            name: self.model_copy(
                update={"task": task, "data": self.data.with_columns({"label": name})}
            )
            for name, task in self.data.tasks.items()
        } or {"": self}

    @property
    def copy_minutes(self) -> float:
        """Speaker scaling needs all of a speaker's utterances in each variant, and so no limit."""
        return 0 if self.speaker_scaling else self.augmentation.minutes

    def sized_for(self, training: Corpus) -> Self:
        """Spare a large corpus work that gains it nothing, where the user has not asked for it."""
        if len(training) <= LARGE_CORPUS:
            return self
        streams = {
            name: _unless_set(stream, copies_in_turn=stream.members > 1)
            for name, stream in self.streams.items()
            if isinstance(stream, BoawStream) and not self.copy_minutes
        }
        sized = self.model_copy(update={"streams": self.streams | streams})
        return _unless_set(sized, folds=5) if len(set(training.groups)) > self.folds else sized

    def for_tasks(self) -> Self:
        """Let a regression try the encoder's last blocks too."""
        tasks = {own.task for own in self.by_target().values()}
        blocks = tuple(sorted("deep" if task == "regression" else "auto" for task in tasks))
        streams = {
            name: stream.model_copy(update={"blocks": blocks})
            for name, stream in self.streams.items()
            if getattr(stream, "blocks", None) == ("auto",)
        }
        return self.model_copy(update={"streams": self.streams | streams})

    def flattened(self) -> dict[str, Any]:
        """Give every setting under the key that `--set` knows it by."""
        return dict(_leaves(self.model_dump(mode="json", exclude_none=True)))


def _unless_set(record: R, **values: object) -> R:
    unset = values.keys() - record.model_fields_set
    return record.model_copy(update={key: values[key] for key in unset})


def load_settings(
    preset: str = "default", config: Path | str | None = None, changes: Mapping[str, Any] = {}
) -> Settings:
    """Build settings. `changes` has dotted keys, as in ``{"streams.boaw.N": [256, 512]}``."""
    changed: dict[str, Any] = {}
    for key, value in changes.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        changed = _merge(changed, value)
    layers = [{} if config is None else _read_file(Path(config)), changed]
    tree = reduce(_merge, layers, _read_preset(preset))
    if isinstance(streams := tree["streams"], dict):
        tree["streams"] = dict(_usable(streams))
    try:
        return _with_targets(Settings.model_validate(tree))
    except ValidationError as error:
        raise InputError("\n".join(["These settings are wrong:", *_faults(error, tree)])) from None


def _with_targets(settings: Settings) -> Settings:
    """A sole ``--target`` is a label column and a task, so that it makes the same job."""
    data = settings.data
    if data.target and ("task" in settings.model_fields_set or data.label_column is not None):
        raise InputError(
            "--target takes the place of --label-column and --task. Leave those out, and write "
            "--target NAME for classes or --target NAME:regression for a number."
        )
    if len(data.tasks) != 1:
        return settings
    (own,) = settings.by_target().values()
    if own.task == "regression" and (own.positive or own.sensitivity):
        raise InputError("--positive and --sensitivity are for two classes, not regression.")
    return own.model_copy(update={"data": own.data.model_copy(update={"target": None})})


def _usable(streams: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Drop the streams that are set to false, and give a front end the encoder that it is `like`.

    If the other stream is dropped or has no encoder, this one goes too.
    """

    def frontend(stream: Any) -> dict[str, Any]:
        found = stream.get("frontend") if isinstance(stream, dict) else None
        return dict(found) if isinstance(found, dict) else {}

    for name, stream in streams.items():
        if like := (own := frontend(stream)).pop("like", None):
            if like not in list(streams):
                raise InputError(f"streams.{name}.frontend.like = {like!r} names no stream.")
            if (other := frontend(streams[like])).get("kind") == "pretrained":
                other.pop("layer", None)
                yield name, stream | {"frontend": other | own}
        elif stream is not False:
            yield name, stream


def parse_change(text: str) -> tuple[str, Any]:
    """Read ``KEY=VALUE``. The value is TOML, in which a plain word needs no quotes.

    >>> parse_change("streams.boaw.N=[64, 128]"), parse_change("search.sampler=tpe")
    (('streams.boaw.N', [64, 128]), ('search.sampler', 'tpe'))
    """
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals):
        raise InputError(f"--set takes KEY=VALUE, such as streams.boaw.members=5, not {text!r}.")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        if value.startswith("[") and value.endswith("]"):
            return key, [parse_change(f"{key}={item}")[1] for item in value[1:-1].split(",")]
        return key, value


def _read_preset(name: str) -> dict[str, Any]:
    presets = {
        file.name.removesuffix(".toml"): file for file in (files(__package__) / "presets").iterdir()
    }
    if name not in presets:
        raise InputError(f"There is no preset {name!r}. Choose from {', '.join(sorted(presets))}.")
    tree = tomllib.loads(presets[name].read_text(encoding="utf-8"))
    return dict(reduce(_merge, [*map(_read_preset, tree.pop("extends", [])), tree]))


def _read_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as a TOML file in UTF-8: {error}") from None


def _merge(base: Any, change: Any) -> Any:
    """Merge tables key by key. A table that names another kind of thing starts afresh."""
    if not (isinstance(base, dict) and isinstance(change, dict)):
        return change
    if any(
        tag in change and change[tag] != base.get(tag, change[tag]) for tag in ("kind", "encoder")
    ):
        return change
    return base | {key: _merge(base.get(key), value) for key, value in change.items()}


def _leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _faults(error: ValidationError, tree: Any) -> Iterator[str]:
    for fault in error.errors():
        # Pydantic's locations also hold the tags of unions, which are not keys that users write.
        keys, node = [], tree
        for part in fault["loc"]:
            if isinstance(node, dict) and part in node:
                keys.append(str(part))
                node = node[part]
        if fault["type"] == "missing":
            keys.append(str(fault["loc"][-1]))
        reason = "no such setting" if fault["type"] == "extra_forbidden" else fault["msg"]
        value = "" if isinstance(node, dict) else f" = {node!r}"
        yield f"  {'.'.join(keys)}{value}: {reason}" if keys else f"  {reason}"
