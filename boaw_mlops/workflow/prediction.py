"""A model's answers for audio files, folders, manifests and audio in memory."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from io import TextIOBase
from pathlib import Path

import numpy as np
import pandas as pd

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.cache_limit import using_cache
from boaw_mlops.base.records import Array
from boaw_mlops.base.workers import Workers, local_workers
from boaw_mlops.corpus.loading import measure
from boaw_mlops.corpus.readers.columns import channel_number
from boaw_mlops.corpus.readers.manifest import BAD_CHANNEL
from boaw_mlops.corpus.readers.tables import read_text
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.frontends.extraction import extract
from boaw_mlops.learning.decision import Answers
from boaw_mlops.learning.tasks import EQUAL_PRIORS
from boaw_mlops.model.drift import DriftMonitor, Observer
from boaw_mlops.model.head import is_profile
from boaw_mlops.model.inputs import require_one_speaker
from boaw_mlops.model.model import Model
from boaw_mlops.model.tables import answer_table, one_row_each
from boaw_mlops.model.timeline import require_audio_only
from boaw_mlops.tracking.loading import load_model
from boaw_mlops.workflow.batches import SKIPPED, batches, with_skipped
from boaw_mlops.workflow.listing import Input, is_stdin, list_inputs, stream_listing
from boaw_mlops.workflow.live import answer_live
from boaw_mlops.workflow.outputs import Output, check_output
from boaw_mlops.workflow.timelines import answer_along

log = logging.getLogger(__name__)

FeatureTables = Path | str | Sequence[str] | Mapping[str, Path | str]
"""One table, a table for each stream's name, or the command line's ``NAME=TABLE`` texts."""
Channels = int | str | Sequence[int | str]
"""Counted from 1, or named as in a manifest: ``A``, ``right``."""


@using_cache()
def predict(
    model: Model | Path | str,
    *inputs: "Input",  # Quoted, or help() would spell it out.
    sample_rate: float | None = None,
    data: DataSettings | None = None,
    per_speaker: bool = False,
    cluster_speakers: bool = False,
    features: FeatureTables | None = None,
    profile: Path | str | None = None,
    timeline: bool = False,
    channel: Channels | None = None,
    output: Path | str | TextIOBase | None = None,
    jobs: int | None = None,
) -> pd.DataFrame:
    """Give ``file``, then the model's columns, with one row for each utterance, in order.

    An input is the path of an audio file, a folder or a manifest; a DataFrame, whose index the
    answers keep; the bytes of a file; samples with their rate, or at `sample_rate`; or a list.

    With `per_speaker` there is one row for each speaker, with ``speaker`` and ``recordings`` in
    place of ``file``. Single recordings, which name no speaker, are then those of one.

    A model trained with speaker scaling uses a manifest's speakers, or with `cluster_speakers`
    finds them. A model trained on the user's own features needs their table as `features`, or
    with several tables a mapping from the streams' names. `profile` is the text from `enrol`,
    or the path of a file that holds it.

    A `timeline` has one row for each piece of speech, with ``start`` and ``end`` after ``file``.
    `channel` picks one channel of every file, or several in turn. The answers are also written to
    `output`, as CSV or, for the timeline of one recording, as a TextGrid or a picture. An open
    text file gets the CSV as the work goes on.

    The input ``-`` is the standard input. Its timeline is live: each row is written when its piece
    ends. An open text file then gets the only copy of the rows, since they may never end.
    """
    data = data or DataSettings()
    live = timeline and any(map(is_stdin, inputs))
    if live and cluster_speakers:
        raise InputError("A live row cannot wait for the others. Leave out --cluster-speakers.")
    with (
        nullcontext(stream_listing(inputs))
        if live
        else list_inputs(inputs, data, sample_rate) as listing,
        local_workers(jobs) as workers,
    ):
        listed = _on_channels(listing.utterances, channel)
        model = model if isinstance(model, Model) else load_model(model)
        if timeline:
            require_audio_only(model)
        if per_speaker and (timeline or cluster_speakers):
            raise InputError(
                "--per-speaker gives one answer for each named speaker. Leave it out, or "
                f"{'--timeline' if timeline else '--cluster-speakers'}."
            )
        if per_speaker:
            model = model.for_speakers()
            listed = _with_speakers(listed, listing.paths)
        model = with_features(model, features)
        if isinstance(output, Path | str):
            sources = [*listing.paths, *(table.path for table in model.feature_tables.values())]
            sources += [Path(profile)] if profile and not is_profile(profile) else []
            check_output(Path(output), sources, listed, timeline=timeline)
        if cluster_speakers and not model.clustering:
            raise InputError(
                "This model was trained without --speaker-scaling, so it has no use for speakers. "
                "Leave out --cluster-speakers."
            )
        if profile:
            require_one_speaker(row.speaker for row in listed)
        cache, offset = Cache.default(), model.read_profiles(_profile_text(profile))
        if any(head.decision.detector for head in model.heads.values()):
            log.info(EQUAL_PRIORS)
        options = {"cluster_speakers": cluster_speakers, "skip_bad": data.skip_bad}
        drift = _DriftWarning(DriftMonitor(model.reference, recent=live))
        if live:
            parts = answer_live(model, listed, offset, drift.monitor.observe)
        else:
            answering = answer_along if timeline else _answer_each
            parts = answering(
                model, listed, cache, workers, offset, drift.monitor.observe, **options
            )
        written = Output(output, endless=live)
        places = _place_columns(listed, timeline=timeline)
        for answers, read in parts:
            rows = [listed[row] for row in answers.pop("row")]
            laid_out = _one_row_each if per_speaker else _placed
            written.add(laid_out(answers, rows, places), read)
            if live:
                drift.check()
        drift.check()
    answers = written.finish()
    return answers if timeline or per_speaker else listing.indexed(answers, listed)


@dataclass
class _DriftWarning:
    monitor: DriftMonitor
    given: bool = False

    def check(self) -> None:
        """Warn once, and again only if the audio has clearly been familiar in between."""
        if (level := self.monitor.level()) > 1 and not self.given:
            log.warning(
                "Warning: drift. As a whole, this audio is unlike the model's training audio "
                "(%.1f times the limit), so its answers may be far worse than its test score says. "
                "Label some of it, and score the model with `boaw evaluate`.",
                level,
            )
        self.given = level > (0.5 if self.given else 1)


def _answer_each(
    model: Model,
    listed: Sequence[Utterance],
    cache: Cache,
    workers: Workers,
    offset: Array | None,
    observe: Observer,
    *,
    cluster_speakers: bool,
    skip_bad: bool,
) -> Iterator[tuple[pd.DataFrame, list[Utterance]]]:
    """As `answer_along`, with one answer for each row. All audio is checked first."""
    measured = measure(listed, cache, workers, skip_bad=skip_bad, keep_skipped=True)
    for batch in batches(model, measured, cluster_speakers=cluster_speakers):
        usable = [row for row in batch if measured[row].digest]
        answers, read = model.blank_table(0), [measured[row] for row in usable]
        if read:
            found = answer(model, read, cache, workers, offset, cluster_speakers, observe)
            answers = answer_table(model.heads, found, [row.speaker for row in read])
        answers.insert(0, "row", np.array(usable, int))
        if skip_bad:
            answers = with_skipped(model, answers, sorted({*batch} - {*usable}))
        yield answers, read


def _place_columns(listed: Sequence[Utterance], *, timeline: bool) -> set[str]:
    """Choose the columns that say which audio an answer is for, so that all batches have them."""
    segments = not timeline and any(r.start is not None or r.end is not None for r in listed)
    wanted = {
        "start": segments,
        "channel": any(row.channel for row in listed),
        "speaker": segments and any(row.who for row in listed),
        "side": any(row.who.channel for row in listed),
    }
    return {name for name, is_wanted in wanted.items() if is_wanted}


def _placed(answers: pd.DataFrame, rows: Sequence[Utterance], places: set[str]) -> pd.DataFrame:
    answers.insert(0, "file", [row.file for row in rows])
    if "start" in places:
        answers["start"] = np.array([row.start for row in rows], dtype=float)
        answers["end"] = np.array([row.end for row in rows], dtype=float)
    if "channel" in places:
        answers["channel"] = pd.array([row.channel for row in rows], "Int64")
    if "speaker" in places:
        answers["speaker"] = [str(replace(row.who, channel=None)) for row in rows]
    return answers


def _with_speakers(listed: list[Utterance], paths: Sequence[Path]) -> list[Utterance]:
    listed = [row for row in listed if row.who or not row.skipped]
    unnamed = [row for row in listed if not row.who]
    if unnamed == listed and not any(map(Path.is_dir, paths)) and not any(r.row for r in listed):
        return [replace(row, who=replace(row.who, name="speaker")) for row in listed]
    if unnamed:
        raise InputError(
            f"--per-speaker needs speakers, but {unnamed[0].place} has none. Name them with "
            "--speaker-column or --pattern, or list one speaker's audio files."
        )
    return listed


def _one_row_each(
    answers: pd.DataFrame, rows: Sequence[Utterance], places: set[str]
) -> pd.DataFrame:
    decisions = one_row_each(answers, [row.speaker for row in rows])
    skipped = list(answers.get("status", ())).count(SKIPPED)
    declined = len(rows) - skipped - decisions["recordings"].sum()
    for count, fate in (declined, "declined"), (skipped, SKIPPED):
        if count:
            log.warning("%d of %d recordings were %s, and did not count.", count, len(rows), fate)
    speakers = list({row.speaker: row.who for row in rows}.values())
    if "side" in places:
        decisions["speaker"] = [str(replace(who, channel=None)) for who in speakers]
        decisions["channel"] = pd.array([who.channel for who in speakers], "Int64")
    return decisions


def _profile_text(profile: Path | str | None) -> str:
    if not profile or is_profile(profile):
        return str(profile or "")
    if not (text := read_text(Path(profile), DataSettings()).strip()):
        raise InputError(f"{profile} is empty. Save the line that `boaw enrol` prints in it.")
    return text


def _on_channels(listed: list[Utterance], channels: Channels | None) -> list[Utterance]:
    names = [channels] if isinstance(channels, int | str) else channels or []
    numbers = {name: channel_number(str(name)) for name in names}
    for name, number in numbers.items():
        if not number:
            raise InputError(f"There is no channel {name!r}. {BAD_CHANNEL.remedy}")
    if numbers and any(row.channel for row in listed):
        raise InputError("The manifest picks its own channels. Leave out --channel.")
    distinct = dict.fromkeys(numbers.values())
    return [
        replace(row, channel=n, who=replace(row.who, channel=n if len(distinct) > 1 else None))
        for row in listed
        for n in distinct
    ] or listed


def with_features(model: Model, features: FeatureTables | None) -> Model:
    """Give the model with its streams of the user's features read from other tables, if any."""
    given = _by_name(features or {})
    paths = {
        stream: given.get(stream) or given.get(column)
        for stream, column in model.feature_columns.items()
    }
    unnamed = [stream for stream, path in paths.items() if path is None]
    n_lacking = len({model.feature_tables[stream].path for stream in unnamed})
    if n_lacking > ("" in given):  # Its own tables could answer for other audio of the same names.
        flags = [f"--features {stream}=TABLE" for stream in paths]
        raise InputError(
            "This model was trained on your own features. Give them for this audio with "
            f"{' '.join(flags) if len(flags) > 1 else '--features TABLE'}."
        )
    # Fusion may have dropped a stream, and a champion may have other streams than its challenger.
    used = {*paths, *model.feature_columns.values(), *([""] if unnamed else [])}
    for name in given.keys() - used:
        log.warning("This model has no use for the feature table %s.", given[name])
    tables = {
        stream: model.feature_tables[stream].model_copy(update={"path": Path(path or given[""])})
        for stream, path in paths.items()
    }
    return model.model_copy(update={"frontends": model.frontends | tables})


def _by_name(features: FeatureTables) -> Mapping[str, Path | str]:
    """A table without a name gets the empty one.

    >>> _by_name(["a.csv", "mine=b.csv"])
    {'': 'a.csv', 'mine': 'b.csv'}
    """
    if isinstance(features, Mapping):
        return features
    tables: dict[str, str] = {}
    for text in map(str, [features] if isinstance(features, Path | str) else features):
        name, _, path = text.partition("=")
        if not path or Path(text).exists():
            name, path = "", text
        if name in tables:
            raise InputError(
                f"{tables[name]} and {path} are given for the same features. Give each table once, "
                "with its stream's name: --features NAME=TABLE."
            )
        tables[name] = path
    return tables


def answer(
    model: Model,
    utterances: Sequence[Utterance],
    cache: Cache,
    workers: Workers,
    offset: Array | None = None,
    cluster_speakers: bool = False,
    observe: Observer | None = None,
) -> dict[str, Answers]:
    """Answer for measured utterances, extracting in parallel through the cache."""
    frontends = model.needed_frontends(cluster_speakers=cluster_speakers)
    for frontend in frontends.values():
        frontend.check()
    work = utterances, list(frontends.values()), cache, workers
    files, pieces = extract(*work, model.preparation, lengths=model.lengths)
    frames = {name: file.open() for name, file in zip(frontends, files, strict=True)}
    speakers = [utterance.speaker for utterance in utterances]
    return model.answer(
        frames, pieces, speakers, offset, cluster_speakers, workers.executor, observe
    )
