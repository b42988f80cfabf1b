"""Fingerprints of the audio that something was learnt from, so that no score is taken on it."""

from collections.abc import Iterator
from functools import cache
from typing import Self

from boaw_mlops.corpus.utterances import Corpus, Utterance
from boaw_mlops.records import Record, digest, file_digest


class Heard(Record):
    samples: frozenset[str]
    """Each `Utterance.digest`."""
    voices: frozenset[str]
    """Each speaker in each file, which also finds a recording that has been cut anew."""

    @classmethod
    def of(cls, corpus: Corpus) -> Self:
        samples = frozenset(utterance.digest for utterance in corpus.utterances)
        return cls(samples=samples, voices=frozenset(_voices(corpus)))

    def among(self, corpus: Corpus) -> list[Utterance]:
        return [
            utterance
            for utterance, voice in zip(corpus.utterances, _voices(corpus), strict=True)
            if utterance.digest in self.samples or voice in self.voices
        ]


def _voices(corpus: Corpus) -> Iterator[str]:
    content = cache(file_digest)  # Segments share their file.
    return (digest(content(utterance.path), utterance.speaker) for utterance in corpus.utterances)
