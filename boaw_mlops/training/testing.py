"""The finished model's one meeting with the test utterances."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.provenance import scoring_digest
from boaw_mlops.base.records import Array, Values, digest
from boaw_mlops.base.workers import Workers
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.errors import BoawError
from boaw_mlops.frontends.frames import FrameFile, Pieces
from boaw_mlops.learning.scaling import speaker_groups
from boaw_mlops.learning.speakers import clustering_quality
from boaw_mlops.learning.tasks import Task
from boaw_mlops.model.ensemble import Member
from boaw_mlops.model.predictor import VOICEPRINT, Model
from boaw_mlops.model.screening import Screened
from boaw_mlops.training.results import EnsembleResult, Predictions, SpeakerResult, StreamResult


@dataclass(frozen=True)
class Exam:
    model: Model
    corpus: Corpus
    frames: Mapping[str, FrameFile]
    pieces: Pieces
    cache: Cache
    workers: Workers

    def predictions(self, speakers: Sequence[str] = ()) -> Predictions:
        outputs = self.model.outputs(self._outputs, self._screened, speakers)[0]
        status = self._screened.status if self.corpus else None
        return Predictions(self.model.task, self.corpus.utterances, outputs, status=status)

    def without_speakers(self) -> SpeakerResult | None:
        """Give what a model with speaker scaling answers when it is told no speakers."""
        if self.model.by_speaker is None or not self.corpus:
            return None
        found = self.model.by_speaker.find_speakers(self.frames[VOICEPRINT].open(), self._screened)
        quality = clustering_quality(self.corpus.speakers, found)
        return SpeakerResult(self.predictions(found), self.predictions(), quality)

    def tested(self, name: str, stream: StreamResult) -> StreamResult:
        scaling = self.model.by_speaker
        groups = speaker_groups(self.corpus.speakers, scaling.min_utterances) if scaling else []
        utterances = self._screened.utterances

        def with_test(ensemble: EnsembleResult) -> EnsembleResult:
            outputs = self._outputs(name, ensemble.members, list(map(utterances.rows_of, groups)))
            return replace(ensemble, test=np.stack(list(map(utterances.pool, outputs))))

        return stream.with_each(with_test)

    @cached_property
    def _screened(self) -> Screened:
        frames = {name: file.open() for name, file in self.frames.items()}
        return self.model.screen(frames, self.pieces) if self.corpus else Screened.of(self.pieces)

    def _outputs(self, stream: str, members: Sequence[Member], groups: Sequence[Array]) -> Array:
        """Give (n_members, n_pieces, n_outputs)."""
        if not self.corpus:
            return np.empty((len(members), 0, len(members[0].calibration.bias)))
        task = partial(_predict, self.model.task, self.frames[stream], groups, self.cache)
        return np.stack(
            self.workers.map(task, list(map(self._to_send, members)), f"{stream}: test")
        )

    def _to_send(self, member: Member) -> Member | str:
        """A cluster gets a member through the cache, where it is put once for all its tasks."""
        if not self.workers.remote:
            return member
        self.cache.get_or_compute("members", key := digest(member), Member, lambda: member)
        return key


def _predict(
    task: Task, frames: FrameFile, groups: Sequence[Array], cache: Cache, sent: Member | str
) -> Array:
    def compute() -> Values:
        member = sent if isinstance(sent, Member) else cache.get("members", sent, Member)
        if member is None:
            raise BoawError(
                f"A worker cannot use the member {cache.path('members', name)}. It was deleted or "
                "damaged during the run. The same command resumes from here."
            )
        return Values(values=member.predict(task, frames.open(), groups))

    name = sent if isinstance(sent, str) else digest(sent)
    key = digest(scoring_digest(), task.kind, name, frames.key, groups)
    return cache.get_or_compute("scores", key, Values, compute).values
