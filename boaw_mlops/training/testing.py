"""The finished model's one meeting with the test utterances."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.provenance import scoring_digest
from boaw_mlops.base.records import Array, Values, digest
from boaw_mlops.base.workers import Workers
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.frontends.frames import FrameFile
from boaw_mlops.learning.scaling import speaker_groups
from boaw_mlops.learning.speakers import clustering_quality
from boaw_mlops.model.ensemble import Member
from boaw_mlops.model.predictor import VOICEPRINT, Model
from boaw_mlops.training.results import Predictions, SpeakerResult, StreamResult


@dataclass(frozen=True)
class Exam:
    model: Model
    corpus: Corpus
    frames: Mapping[str, FrameFile]
    cache: Cache
    workers: Workers

    def predictions(self, speakers: Sequence[str] = ()) -> Predictions:
        model, status = self.model, self._status
        outputs = model.outputs(self._outputs, status, speakers)[0]
        return Predictions(model.task, self.corpus.utterances, outputs, status=status)

    def without_speakers(self) -> SpeakerResult | None:
        """Give what a model with speaker scaling answers when it is told no speakers."""
        if self.model.by_speaker is None or not self.corpus:
            return None
        found = self.model.by_speaker.find_speakers(self.frames[VOICEPRINT].open())
        quality = clustering_quality(self.corpus.speakers, found)
        return SpeakerResult(self.predictions(found), self.predictions(), quality)

    def tested(self, name: str, stream: StreamResult) -> StreamResult:
        scaling = self.model.by_speaker
        groups = speaker_groups(self.corpus.speakers, scaling.min_utterances) if scaling else []
        return stream.with_each(lambda f: replace(f, test=self._outputs(name, f.members, groups)))

    @cached_property
    def _status(self) -> Array | None:
        frames = {name: file.open() for name, file in self.frames.items()}
        return self.model.status(frames) if self.corpus else None

    def _outputs(self, stream: str, members: Sequence[Member], groups: Sequence[Array]) -> Array:
        """Give (n_members, n_utterances, n_outputs)."""
        if not self.corpus:
            return np.empty((len(members), 0, len(members[0].calibration.bias)))
        frames = self.frames[stream]

        def predict(member: Member) -> Array:
            def compute() -> Values:
                return Values(values=member.predict(self.model.task, frames.open(), groups))

            key = digest(scoring_digest(), self.model.task.kind, member, frames.key, groups)
            return self.cache.get_or_compute("scores", key, Values, compute).values

        return np.stack(self.workers.map(predict, members, f"{stream}: test"))
