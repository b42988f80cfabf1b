"""What every front end offers."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Self

from boaw_mlops.base.provenance import library_versions
from boaw_mlops.base.records import Array, Record
from boaw_mlops.frontends.spectra import Analysis


class BaseFrontEnd(Record):
    """Turns a waveform into rows of numbers. The fields are its settings, and its cache key.

    The rows are either frames, or summaries of the whole utterance. A stream of summaries has
    one member per row.
    """

    revision: ClassVar[int] = 1
    """Raise it when the same settings start to give other numbers. Models and codebooks
    record it, and are refused by code that has another."""
    in_python: ClassVar[bool] = True
    """Whether its work is many small steps, which hold Python's lock, and not one library call."""

    @property
    def requirements(self) -> tuple[str, ...]:
        """Distributions that a served model needs for this front end, beyond the core ones."""
        return ()

    @property
    @abstractmethod
    def gives_frames(self) -> bool:
        """Whether the rows are frames, as opposed to summaries."""

    @property
    def has_deltas(self) -> bool:
        """Whether the second half of each frame holds the deltas of the first."""
        return False

    @property
    def n_parts(self) -> int:
        """How many equally wide vectors lie side by side in a frame, such as several layers."""
        return 1

    @property
    def n_blocks(self) -> int:
        """How many blocks of an encoder are run."""
        return 0

    @property
    def rounds(self) -> bool:
        """Whether it rounds so coarsely that another processor's last digits can move an answer."""
        return False

    @property
    def licence_note(self) -> str | None:
        """What users of a model built on this front end must know."""
        return None

    @abstractmethod
    def extract(self, samples: Array) -> Array:
        """Map 16 kHz mono float32 samples to finite float32 (n_rows, n_dims). Thread-safe."""

    def extract_from(self, analysis: Analysis) -> Array:
        """Like `extract`, but share work with the other front ends of the same waveform."""
        return self.extract(analysis.samples)

    def check(self) -> None:
        """Raise `InputError` now if extraction cannot work, for example without an extra."""

    def recipe(self) -> object:
        """Give the settings and files that decide the numbers, for `records.digest`."""
        return self

    def identity(self) -> object:
        """Give everything but the audio and our code that decides the numbers."""
        return self.recipe(), library_versions(*self.requirements)

    def pinned(self) -> Self:
        """Give this front end, fixed to the exact files that it now downloads or reads."""
        return self

    def up_to(self, row: int) -> Self:
        """Give this front end, allowed to skip the summaries after this row."""
        return self

    def bundled(self) -> Self:
        """Give this front end, holding all that it would otherwise download."""
        return self


def extract_each(frontends: Mapping[str, BaseFrontEnd], samples: Array) -> dict[str, Array]:
    """Give each one's rows. The deepest goes first, so that its pass serves the others."""
    analysis = Analysis(samples)
    deepest_first = sorted(frontends.items(), key=lambda named: -named[1].n_blocks)
    return {name: frontend.extract_from(analysis) for name, frontend in deepest_first}
