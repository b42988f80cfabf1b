"""The layers of a pretrained speech encoder: Whisper, wav2vec 2.0, HuBERT or WavLM."""

import math
import threading
from collections.abc import Iterable, Sequence
from functools import lru_cache
from importlib import import_module
from types import ModuleType
from typing import Annotated, ClassVar, Literal, Protocol, Self

import numpy as np
from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt

from boaw_mlops.base.interruption import interruptible
from boaw_mlops.base.records import Array, Record
from boaw_mlops.errors import InputError, require_extra
from boaw_mlops.frontends.base import BaseFrontEnd
from boaw_mlops.frontends.checkpoint import Blueprint, Checkpoint, find_blueprint, find_checkpoint
from boaw_mlops.frontends.spectra import Analysis, States

SHORTEST = 400
"""Samples that make one frame. Shorter audio is padded with silence."""
_AVERAGED = 5
"""Frames that `layers` joins into one. Bags lose next to nothing by it, and the cache is spared."""


class Network(Protocol):
    longest: int
    """The most samples that it takes at once."""

    def states(self, samples: Array) -> States: ...


# The lazy imports of transformers fail when two threads reach them together.
_LOADING = threading.RLock()
_LOADED: dict[tuple[object, ...], Network] = {}
_MOST_LOADED = 4


class Bundle(Record):
    """As much of a model as its front end needs."""

    blueprint: Blueprint
    weights: dict[str, Array]


class Pretrained(BaseFrontEnd):
    """Each layer's mean and deviation over time, (n_layers, 2 * width), or the frames of some.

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
    layers: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] | Literal["auto"] | None = None
    """Give these blocks' outputs side by side, 10 times a second. ``auto`` takes the blocks at a
    third, a half and two thirds of the network's depth."""
    last_layer: NonNegativeInt | None = None
    """Summarise no layer after this one."""
    precision: Literal["float32", "int8"] = "float32"
    """How Whisper's blocks compute their matrix products. The other architectures use float32."""
    bundle: Bundle | None = Field(default=None, repr=False, exclude_if=lambda value: value is None)
    """Filled by `bundled`."""

    @property
    def gives_frames(self) -> bool:
        return self.layer is not None or self.layers is not None

    @property
    def n_parts(self) -> int:
        return len(self._layers) or 1

    @property
    def requirements(self) -> tuple[str, ...]:
        if not self._is_whisper:
            return "torch", "transformers"
        return "ml-dtypes", "onnx", "onnxruntime"  # ONNX would bring an ml-dtypes that is slow.

    @property
    def rounds(self) -> bool:
        return self.precision == "int8" and self._is_whisper

    @property
    def depth(self) -> int:
        return self._blueprint().depth

    @property
    def n_blocks(self) -> int:
        depth = self.depth
        asked = max(self._layers, default=None), self.layer, self.last_layer, depth
        wanted = next(n for n in asked if n is not None)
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
        return (
            self.kind,
            self._fingerprint(),
            self.layer,
            self.layers,
            self.last_layer,
            self.precision,
        )

    def pinned(self) -> Self:
        if self.bundle is not None:
            return self
        found = self._checkpoint()
        pins = {"fingerprint": found.blueprint.fingerprint, "hub_revision": found.commit}
        return self.model_copy(update=pins | {"layers": tuple(self._layers) or None})

    def bundled(self) -> Self:
        if self.bundle is not None:
            return self
        weights = {name: _compact(array) for name, array in self._weights().items()}
        bundle = Bundle(blueprint=self._checkpoint().blueprint, weights=weights)
        return self.model_copy(update={"bundle": bundle})

    def up_to(self, row: int) -> Self:
        return self.model_copy(update={"last_layer": row})

    def extract(self, samples: Array) -> Array:
        return self.extract_from(Analysis(samples))

    def extract_from(self, analysis: Analysis) -> Array:
        chunks = self._chunks(analysis)
        if self.layers:
            return np.concatenate([_side_by_side(chunk, self._layers) for chunk in chunks])
        if self.layer is not None:
            return np.concatenate([chunk[self.layer] for chunk in chunks])
        return _summaries(chunk[: self.n_blocks + 1] for chunk in chunks)

    def _chunks(self, analysis: Analysis) -> Iterable[States]:
        """Run the network, unless another front end has. Long audio goes in equal chunks."""
        encoder = self._fingerprint(), self.precision
        if (known := analysis.states.get(encoder)) and len(known) > self.n_blocks:
            return [known]
        network, samples = self._network(), analysis.samples
        samples = np.pad(samples, (0, max(0, SHORTEST - len(samples))))
        if len(samples) > network.longest:
            chunks = np.array_split(samples, math.ceil(len(samples) / network.longest))
            return map(network.states, interruptible(chunks))
        analysis.states[encoder] = network.states(samples)
        return [analysis.states[encoder]]

    @property
    def _layers(self) -> list[int]:
        if self.layers != "auto":
            return list(self.layers or ())
        depth, last = self.depth, self.last_layer or self.depth
        return sorted({min(max(round(depth * sixths / 6), 1), last) for sixths in (2, 3, 4)})

    @property
    def _is_whisper(self) -> bool:
        return self._blueprint().architecture == "whisper"

    def _blueprint(self) -> Blueprint:
        if self.bundle is not None:
            return self.bundle.blueprint
        if self.fingerprint:
            return _pinned_blueprint(self.model, self.hub_revision, self.fingerprint)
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
        if not self.rounds:
            return {name: stored.astype(np.float32) for name, stored in checkpoint.weights(shapes)}
        known = _quantised(checkpoint.blueprint.fingerprint)
        for name, stored in checkpoint.weights({n: s for n, s in shapes.items() if n not in known}):
            known[name] = runtime.quantised(name, stored.astype(np.float32))
        return {part: array for name in shapes for part, array in known[name].items()}

    def _network(self) -> Network:
        key = self._fingerprint(), self.precision, self.n_blocks, self.bundle is None
        with _LOADING:
            if key not in _LOADED:
                parts = self._blueprint(), self._weights(), self.n_blocks
                _LOADED[key] = self._runtime().Network(*parts)
                if len(_LOADED) > _MOST_LOADED:
                    del _LOADED[next(iter(_LOADED))]
            return _LOADED[key]


@lru_cache(maxsize=_MOST_LOADED)
def _pinned_blueprint(model: str, revision: str | None, fingerprint: str) -> Blueprint:
    """Every piece asks for it, and reading it takes a tenth of the time of encoding one."""
    return find_blueprint(model, revision)


@lru_cache(maxsize=1)
def _quantised(fingerprint: str) -> dict[str, dict[str, Array]]:
    """Hold the integers of one encoder's weights, which all its front ends and bundles share."""
    return {}


def _side_by_side(states: States, layers: Sequence[int]) -> Array:
    """Average neighbouring frames, and give each part of a frame zero mean and unit variance."""
    starts = np.arange(0, len(states[0]), _AVERAGED)
    sums = np.add.reduceat(np.stack([states[n] for n in layers], axis=1), starts)
    sums -= sums.mean(axis=2, keepdims=True)
    return np.asarray(sums / (sums.std(axis=2, keepdims=True) + 1e-6)).reshape(len(starts), -1)


def _summaries(chunks: Iterable[States]) -> Array:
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
