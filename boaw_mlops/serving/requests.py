"""The model as its clients ask it: a table of audio bytes in, a table of answers out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from boaw_mlops.base.records import Array
from boaw_mlops.corpus.audio import SAMPLE_RATE, to_wav
from boaw_mlops.corpus.readers.columns import SYNONYMS, plain
from boaw_mlops.errors import InputError
from boaw_mlops.learning.decision import Answers
from boaw_mlops.model.drift import Observer
from boaw_mlops.model.inputs import naming_row, require_one_speaker, speaker_names
from boaw_mlops.model.model import REQUEST_COLUMNS, Model
from boaw_mlops.model.tables import answer_table
from boaw_mlops.model.timeline import (
    TimedPiece,
    answer_pieces,
    read_pieces,
    require_audio_only,
    timeline_speakers,
    timeline_table,
)
from boaw_mlops.serving.payloads import (
    MAX_REQUEST_SECONDS,
    looks_like_audio,
    request_readers,
    request_waveforms,
)


@dataclass(frozen=True)
class AudioModel:
    model: Model
    limited: bool = False
    """Whether requests must keep within a server's limits."""
    observe: Observer | None = None
    """It sees what is predicted for, but not what is enrolled."""

    def warmed_up(self) -> Self:
        """Predict once, which compiles the kernels before the first request comes."""
        AudioModel(self.model).answer(example_request(self.model), {})
        return self

    def answer(self, request: pd.DataFrame, params: Mapping[str, Any]) -> pd.DataFrame:
        """Give one row for each row of the request or, with ``timeline``, for each piece."""
        model, speakers = self.model, self._checked_speakers(request)
        offsets = model.read_profiles(request.get("profile"))
        cluster = params.get("cluster_speakers") is True
        if params.get("timeline") is True:
            table = self._timeline(request, speakers, offsets, cluster)
        else:
            answers = self._answers(request, speakers, offsets, cluster, self.observe)
            table = answer_table(model.heads, answers, speakers)
        return with_nulls(table)

    def enrol(self, request: pd.DataFrame) -> str:
        """Give the profile of the request's one speaker. It may have a column ``label``."""
        profiles = self.model.profiles()
        _check_misnamed(request, self.model, ["label"])
        require_one_speaker(self._checked_speakers(request))
        (answers,) = self._answers(request).values()
        return profiles.write(answers, list(request.get("label", ())))

    def _checked_speakers(self, request: pd.DataFrame) -> list[str]:
        """Refuse columns that are missing or would be misread, and give each row's speaker."""
        _check_columns(request, ["audio", *self.model.feature_columns.values()])
        roles = ["start", "end", *(["speaker"] if self.model.uses_speakers else [])]
        _check_misnamed(request, self.model, roles)
        _check_shifted(request)
        return speaker_names(request.get("speaker", [""] * len(request)))

    def _answers(
        self,
        request: pd.DataFrame,
        speakers: Sequence[str] = (),
        offsets: Array | None = None,
        cluster_speakers: bool = False,
        observe: Observer | None = None,
    ) -> dict[str, Answers]:
        features = {stream: request[name] for stream, name in self.model.feature_columns.items()}
        waveforms = request_waveforms(request, limited=self.limited)
        return self.model.answer_waveforms(
            waveforms, speakers, offsets, features, cluster_speakers, observe
        )

    def _timeline(
        self, request: pd.DataFrame, speakers: Sequence[str], offsets: Array | None, cluster: bool
    ) -> pd.DataFrame:
        """All work stays in the caller's thread, where a server can count it and call it off."""
        require_audio_only(model := self.model)
        speakers = timeline_speakers(model, speakers, cluster_speakers=cluster)

        def predict(rows: list[int], waveforms: list[Array]) -> pd.DataFrame:
            own = [speakers[row] for row in rows], None if offsets is None else offsets[rows]
            answers = model.answer_waveforms(waveforms, *own, {}, cluster, self.observe)
            return answer_table(model.heads, answers)

        pieces: Iterable[TimedPiece] = _pieces(model, request, limited=self.limited)
        # Finding pieces is cheap, so a server refuses a bad last row before it answers for any.
        if self.limited or any(speakers):
            pieces = sorted(pieces, key=lambda piece: speakers[piece.row])
        return timeline_table(model, answer_pieces(model, pieces, speakers, predict))


def with_nulls(table: pd.DataFrame) -> pd.DataFrame:
    """JSON has no NaN. A gap in a nullable column becomes null."""
    gaps = [name for name, column in table.items() if column.hasnans]
    return table.astype(dict.fromkeys(gaps, "Float64")) if gaps else table


def _check_columns(request: pd.DataFrame, needed: Sequence[str]) -> None:
    if not len(request):
        raise InputError("The request has no rows. Send one row for each recording.")
    given = list(request.columns)
    for column in [*needed, *(name for name in REQUEST_COLUMNS if name in given)]:
        if given.count(column) != 1:
            raise InputError(f"The request needs exactly one column {column!r}.")


def _check_misnamed(request: pd.DataFrame, model: Model, roles: Iterable[str]) -> None:
    """Refuse what a manifest's reader would honour, and what would be passed over here."""
    others = {*request.columns, *request.index.names} - {*model.feature_columns.values()}
    for role in roles:
        names = [role, *SYNONYMS[role].split()]
        if role == "end" and "start" in request:
            names += ["duration", "length"]
        alike = sorted(str(name) for name in others if plain(str(name)) in map(plain, names))
        if alike and role not in request:
            raise InputError(
                f"{alike[0][:40]!r} would be ignored: only a column called {role!r} gives the "
                f"{role}. Send that, or leave this one out."
            )


def _check_shifted(request: pd.DataFrame) -> None:
    """MLflow takes the first cells of CSV rows that are longer than the header for an index."""
    for cells in (*request.index.to_frame().to_numpy().T, request.get("speaker", ())):
        if any(map(looks_like_audio, cells)):
            raise InputError(
                "There is audio outside the column `audio`, as when a CSV row has more cells than "
                "the header. Send one row for each recording."
            )


def request_table(
    model: Model, waveforms: Sequence[Array], features: Mapping[str, Sequence[Array]]
) -> pd.DataFrame:
    """Build the request that a client would send. `features` is as for `Model.predict`."""
    columns: dict[str, list[Any]] = {"audio": [to_wav(samples) for samples in waveforms]}
    for stream, table in model.feature_tables.items():
        cells = [(rows if table.frames else rows[0]).tolist() for rows in features[stream]]
        columns[model.feature_columns[stream]] = cells
    return pd.DataFrame(columns)


def example_request(model: Model) -> pd.DataFrame:
    """A tone, because a model travels further than its corpus may."""
    tone = 0.1 * np.sin(2 * np.pi * 220 * np.arange(SAMPLE_RATE // 8) / SAMPLE_RATE)
    features = {stream: [np.zeros((1, model.widths[stream]))] for stream in model.feature_tables}
    return request_table(model, [tone.astype(np.float32)], features)


def switches(model: Model) -> list[str]:
    """Give the parameters of a request, each of which is false unless it is given."""
    return ["timeline", *(["cluster_speakers"] if model.clustering else [])]


def _pieces(model: Model, request: pd.DataFrame, *, limited: bool) -> Iterator[TimedPiece]:
    seconds = 0.0

    def within_limit(packet: Array) -> None:
        nonlocal seconds
        seconds += len(packet) / SAMPLE_RATE
        if limited and seconds > MAX_REQUEST_SECONDS:
            raise InputError(
                f"It takes the request past {MAX_REQUEST_SECONDS / 60:g} minutes of "
                "audio. Ask for a part at a time, with `start` and `end`."
            )

    for audio, segments in request_readers(request, limited=limited):
        with closing(audio):
            for segment in segments:
                with naming_row(segment.row):
                    yield from read_pieces(model, audio, segment.row, segment, within_limit)
