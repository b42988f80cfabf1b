"""The layers of a pretrained speech encoder: Whisper, wav2vec 2.0, HuBERT or WavLM."""

import threading
from typing import TYPE_CHECKING, ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, NonNegativeInt

from boaw_mlops.base.provenance import versions
from boaw_mlops.base.records import Array, Record
from boaw_mlops.errors import InputError, require_extra
from boaw_mlops.frontends.base import BaseFrontEnd
from boaw_mlops.frontends.checkpoint import Blueprint, Checkpoint, find_checkpoint

if TYPE_CHECKING:
    from boaw_mlops.frontends.transformer import SpeechEncoder

# The lazy imports of transformers fail when two threads reach them together.
_LOADING = threading.RLock()
_LOADED: dict[tuple[str, int | None, bool], "SpeechEncoder"] = {}
_MOST_LOADED = 4


class Bundle(Record):
    """As much of a model as its front end needs."""

    blueprint: Blueprint
    weights: dict[str, Array]


class Pretrained(BaseFrontEnd):
    """Each layer's mean and deviation over time, (n_layers, 2 * width), or one layer's frames."""

    model_config = ConfigDict(serialize_by_alias=True)

    kind: Literal["pretrained"] = "pretrained"
    requirements: ClassVar[tuple[str, ...]] = ("torch", "transformers")

    model: str = Field(default="openai/whisper-small", min_length=1)
    """A name on the Hugging Face hub, or a folder."""
    hub_revision: str | None = Field(default=None, alias="revision", min_length=1)
    """A commit, tag or branch on the hub."""
    fingerprint: str | None = None
    """If given, a model with any other content is refused. `pinned` fills both."""
    layer: NonNegativeInt | None = None
    """Give this layer's frames, 50 a second. Layer 0 is the input of the first block."""
    bundle: Bundle | None = Field(default=None, repr=False, exclude_if=lambda value: value is None)
    """Filled by `bundled`."""

    @property
    def gives_frames(self) -> bool:
        return self.layer is not None

    def check(self) -> None:
        self._blueprint()

    def identity(self) -> object:
        fingerprint = self.fingerprint or self._blueprint().fingerprint
        return self.kind, self.layer, fingerprint, versions(*self.requirements)

    def pinned(self) -> Self:
        pins: dict[str, str | None] = {"fingerprint": self._blueprint().fingerprint}
        if self.bundle is None:
            pins["hub_revision"] = self._checkpoint().commit
        return self.model_copy(update=pins)

    def bundled(self) -> Self:
        if self.bundle is not None:
            return self
        blueprint = self._blueprint()
        weights = {name: _compact(array) for name, array in self._weights(blueprint).items()}
        return self.model_copy(update={"bundle": Bundle(blueprint=blueprint, weights=weights)})

    def extract(self, samples: Array) -> Array:
        encoder = self._encoder()
        return encoder.frames(samples) if self.gives_frames else encoder.summaries(samples)

    def _checkpoint(self) -> Checkpoint:
        found = find_checkpoint(self.model, self.hub_revision)
        if self.fingerprint not in (None, found.blueprint.fingerprint):
            raise InputError(
                f"Model {self.model!r} has changed: its fingerprint is "
                f"{found.blueprint.fingerprint}, not {self.fingerprint}. Put the earlier files "
                "back, or train again on these."
            )
        if self.hub_revision and not (found.commit or self.fingerprint):
            raise InputError(f"Model {self.model!r} is a folder. Leave out its revision.")
        return found

    def _blueprint(self) -> Blueprint:
        require_extra("neural", *self.requirements)
        blueprint = (self.bundle or self._checkpoint()).blueprint
        if self.layer is not None and self.layer > blueprint.depth:
            raise InputError(
                f"Model {self.model!r} has no layer {self.layer}. "
                f"Choose one from 0 to {blueprint.depth}."
            )
        return blueprint

    def _weights(self, blueprint: Blueprint) -> dict[str, Array]:
        if self.bundle is not None:
            return self.bundle.weights
        with _LOADING:
            from boaw_mlops.frontends.transformer import read_weights

            return read_weights(self._checkpoint().files, blueprint, self.layer)

    def _encoder(self) -> "SpeechEncoder":
        blueprint = self._blueprint()
        key = (blueprint.fingerprint, self.layer, self.bundle is None)
        with _LOADING:
            if key not in _LOADED:
                from boaw_mlops.frontends.transformer import SpeechEncoder

                _LOADED[key] = SpeechEncoder(blueprint, self._weights(blueprint), self.layer)
                if len(_LOADED) > _MOST_LOADED:
                    del _LOADED[next(iter(_LOADED))]
            return _LOADED[key]


def _compact(weights: Array) -> Array:
    """Use half precision where that loses nothing, which halves the size of Whisper."""
    with np.errstate(over="ignore"):
        halved = weights.astype(np.float16)
    return halved if np.array_equal(halved, weights) else weights
