"""The layers of a pretrained speech encoder: Whisper, wav2vec 2.0, HuBERT or WavLM."""

import math
import threading
from collections.abc import Iterator, Sequence
from importlib import import_module
from types import ModuleType
from typing import ClassVar, Literal, Protocol, Self

import numpy as np
from pydantic import ConfigDict, Field, NonNegativeInt

from boaw_mlops.base.interruption import interruptible
from boaw_mlops.base.records import Array, Record
from boaw_mlops.errors import InputError, require_extra
from boaw_mlops.frontends.base import BaseFrontEnd
from boaw_mlops.frontends.checkpoint import Blueprint, Checkpoint, find_blueprint, find_checkpoint

SHORTEST = 400
"""Samples that make one frame. Shorter audio is padded with silence."""


class Network(Protocol):
    longest: int
    """The most samples that it takes at once."""

    def states(self, samples: Array) -> list[Array]:
        """Give the input of the first block and each block's output, as (n_frames, width)."""


# The lazy imports of transformers fail when two threads reach them together.
_LOADING = threading.RLock()
_LOADED: dict[tuple[object, ...], Network] = {}
_MOST_LOADED = 4


class Bundle(Record):
    """As much of a model as its front end needs."""

    blueprint: Blueprint
    weights: dict[str, Array]


class Pretrained(BaseFrontEnd):
    """Each layer's mean and deviation over time, (n_layers, 2 * width), or one layer's frames.

    Layer 0 is the input of the first block, and layer ``k`` the output of block ``k``.
    """

    model_config = ConfigDict(serialize_by_alias=True)

    kind: Literal["pretrained"] = "pretrained"
    in_python: ClassVar[bool] = False
    model: str = Field(default="openai/whisper-small", min_length=1)
    """A name on the Hugging Face hub, or a folder."""
    hub_revision: str | None = Field(default=None, alias="revision", min_length=1)
    """A commit, tag or branch on the hub."""
    fingerprint: str | None = None
    """If given, a model with any other content is refused. `pinned` fills both."""
    layer: NonNegativeInt | None = None
    """Give this layer's frames, 50 a second."""
    last_layer: NonNegativeInt | None = None
    """Summarise no layer after this one."""
    precision: Literal["float32", "int8"] = "float32"
    """How Whisper's blocks compute their matrix products. The other architectures use float32."""
    bundle: Bundle | None = Field(default=None, repr=False, exclude_if=lambda value: value is None)
    """Filled by `bundled`."""

    @property
    def gives_frames(self) -> bool:
        return self.layer is not None

    @property
    def requirements(self) -> tuple[str, ...]:
        return ("onnx", "onnxruntime") if self._is_whisper else ("torch", "transformers")

    @property
    def rounds(self) -> bool:
        return self.precision == "int8" and self._is_whisper

    @property
    def depth(self) -> int:
        return self._blueprint().depth

    @property
    def n_blocks(self) -> int:
        """How many blocks are run."""
        depth = self.depth
        wanted = next(n for n in (self.layer, self.last_layer, depth) if n is not None)
        if wanted > depth:
            raise InputError(
                f"Model {self.model!r} has no layer {wanted}. Choose one from 0 to {depth}."
            )
        return wanted

    def check(self) -> None:
        if not self._is_whisper:
            require_extra("neural", *self.requirements)
        if self.fingerprint and self.bundle is None:
            self._checkpoint()
        _ = self.n_blocks

    def recipe(self) -> object:
        return self.kind, self._fingerprint(), self.layer, self.last_layer, self.precision

    def pinned(self) -> Self:
        if self.bundle is not None:
            return self
        found = self._checkpoint()
        pins = {"fingerprint": found.blueprint.fingerprint, "hub_revision": found.commit}
        return self.model_copy(update=pins)

    def bundled(self) -> Self:
        if self.bundle is not None:
            return self
        weights = {name: _compact(array) for name, array in self._weights().items()}
        bundle = Bundle(blueprint=self._checkpoint().blueprint, weights=weights)
        return self.model_copy(update={"bundle": bundle})

    def up_to(self, row: int) -> Self:
        return self.model_copy(update={"last_layer": row})

    def extract(self, samples: Array) -> Array:
        chunks = self._chunks(samples)
        return np.concatenate([c[-1] for c in chunks]) if self.gives_frames else _pool(chunks)

    def _chunks(self, samples: Array) -> Iterator[list[Array]]:
        """Give each layer's frames. Long audio goes through the network in equal chunks."""
        network = self._network()
        samples = np.pad(samples, (0, max(0, SHORTEST - len(samples))))
        chunks = np.array_split(samples, math.ceil(len(samples) / network.longest))
        return map(network.states, interruptible(chunks))

    @property
    def _is_whisper(self) -> bool:
        return self._blueprint().architecture == "whisper"

    def _blueprint(self) -> Blueprint:
        if self.bundle is not None:
            return self.bundle.blueprint
        return find_blueprint(self.model, self.hub_revision)

    def _fingerprint(self) -> str:
        return self.fingerprint or (self.bundle or self._checkpoint()).blueprint.fingerprint

    def _checkpoint(self) -> Checkpoint:
        found = find_checkpoint(self.model, self.hub_revision, self.n_blocks)
        if self.fingerprint not in (None, found.blueprint.fingerprint):
            raise InputError(
                f"Model {self.model!r} has changed: its fingerprint is "
                f"{found.blueprint.fingerprint}, not {self.fingerprint}. Put the earlier files "
                "back, or train again on these."
            )
        if self.hub_revision and not (found.commit or self.fingerprint):
            raise InputError(f"Model {self.model!r} is a folder. Leave out its revision.")
        return found

    def _runtime(self) -> ModuleType:
        self.check()
        with _LOADING:
            return import_module(f"{__package__}.{'whisper' if self._is_whisper else 'wav2vec'}")

    def _weights(self) -> dict[str, Array]:
        if self.bundle is not None:
            return self.bundle.weights
        runtime, checkpoint = self._runtime(), self._checkpoint()
        with _LOADING:
            shapes = runtime.weight_shapes(checkpoint.blueprint, self.n_blocks)
        weights: dict[str, Array] = {}
        for name, stored in checkpoint.weights(shapes):
            array = stored.astype(np.float32)
            weights |= runtime.quantised(name, array) if self.rounds else {name: array}
        return weights

    def _network(self) -> Network:
        key = self.recipe(), self.bundle is None
        with _LOADING:
            if key not in _LOADED:
                parts = self._blueprint(), self._weights(), self.n_blocks
                _LOADED[key] = self._runtime().Network(*parts)
                if len(_LOADED) > _MOST_LOADED:
                    del _LOADED[next(iter(_LOADED))]
            return _LOADED[key]


def _pool(chunks: Iterator[Sequence[Array]]) -> Array:
    """Give each layer's mean and deviation over all chunks, holding one chunk at a time."""
    count, sums = 0, np.zeros(())
    for layers in chunks:
        means, variances = np.array([(x.mean(0), x.var(0)) for x in layers], float).swapaxes(0, 1)
        count += len(layers[0])
        sums = sums + len(layers[0]) * np.stack([means, variances + means**2])
    mean, square = sums / count
    return np.hstack([mean, np.sqrt(np.maximum(square - mean**2, 0))], dtype=np.float32)


def _compact(weights: Array) -> Array:
    """Use half precision where that loses nothing, as with Whisper's published weights."""
    with np.errstate(over="ignore"):
        halved = weights.astype(np.float16)
    return halved if halved.nbytes < weights.nbytes and np.array_equal(halved, weights) else weights
