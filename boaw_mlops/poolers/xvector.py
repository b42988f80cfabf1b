"""Ensemble x-vectors (Egas-López, Busa-Fekete and Gosztolya, 2022): one network per seed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from boaw_mlops.base.provenance import code_digest, library_versions
from boaw_mlops.base.records import Array, Record, digest
from boaw_mlops.errors import InputError, require_extra
from boaw_mlops.frontends import FrameFrontEnd, Mfcc
from boaw_mlops.frontends.frames import Frames
from boaw_mlops.poolers.base import BasePooler, BaseStream, Fitting, Pooled


class Layer(Record):
    """An affine map and a ReLU, then batch normalisation by `mean` and `variance`."""

    weight: Array
    """(n_inputs, n_outputs). The inputs of a time-delay layer are its taps, earliest first."""
    bias: Array
    mean: Array
    variance: Array


class XVector(BasePooler):
    """A speaker network, cut off at the affine output of segment layer 6.

    Cut off earlier, it gives the mean and deviation over time of its last frame layer.
    """

    kind: Literal["xvector"] = "xvector"
    requirements: ClassVar[tuple[str, ...]] = ("torch",)

    mean: Array
    """(n_dims,) mean of the training frames. An utterance's own is never removed, because its
    loudness and spectral tilt say much about the speaker's state."""
    deviation: Array
    layers: tuple[Layer, ...]
    history: dict[str, tuple[float, ...]]

    def pool(self, frames: Frames) -> Array:
        require_extra("neural", "torch")
        from boaw_mlops.poolers import tdnn

        layers = [dict(layer) for layer in self.layers]
        return tdnn.embed(frames, self.mean, self.deviation, layers)

    def curves(self) -> Mapping[str, Sequence[float]]:
        """Give ``train_loss`` and the speaker accuracy ``held_back_accuracy``, by epoch.

        The accuracy is absent if no speaker had the three utterances needed to spare one.
        """
        return self.history


class _Embeddings(Record):
    vectors: Array


def _code() -> object:
    return code_digest("poolers"), library_versions(*XVector.requirements)


class XVectorStream(BaseStream):
    """Embeddings from networks that learn to tell the training speakers apart."""

    encoder: Literal["xvector"] = "xvector"
    frontend: FrameFrontEnd = Mfcc(coefficients=23, deltas=False)
    search_members: PositiveInt = 10
    width: PositiveInt = 512
    """The size of the embedding. All layers scale with it."""
    layer: int = Field(default=6, ge=1, le=6)
    """Gives the embedding: a frame layer, 1 to 5, pooled over time, or segment layer 6.
    The later the layer, the more it has learnt to ignore how a speaker's voice varies."""
    epochs: NonNegativeInt = 4
    """Each one draws as much audio, in random crops, as there is to learn from. With 0, the
    weights stay random."""
    learning_rate: float = Field(default=3e-4, gt=0, le=1)
    """The peak of the one-cycle schedule. At higher rates the embedding keeps less of everything
    but the speaker."""
    borrowed: tuple[str, ...] = ()
    """Keys, in the cache's ``networks`` section, of a trained `XVector` for each member."""

    @property
    def shared(self) -> bool:
        return True

    def member_count(self, frames: Frames) -> int:
        return min(self.members, len(self.borrowed)) if self.borrowed else self.members

    def check(self) -> None:
        require_extra("neural", "torch")
        super().check()

    def fit(self, fitting: Fitting) -> Iterator[Pooled]:
        whole = self._borrow(fitting) if self.borrowed else self._train_once(fitting)
        network = whole.model_copy(update={"layers": whole.layers[: self.layer]})
        # Keyed by the weights, because training again on a GPU does not give the same ones.
        embeddings = fitting.cache.get_or_compute(
            "embeddings",
            digest(_code(), network, fitting.frames_key),
            _Embeddings,
            lambda: _Embeddings(vectors=network.pool(fitting.frames)),
        )
        yield Pooled(0, network, embeddings.vectors[fitting.wanted])

    def _borrow(self, fitting: Fitting) -> XVector:
        key = self.borrowed[fitting.member]
        network = fitting.cache.get("networks", key, XVector)
        if network is None:
            raise InputError(
                f"The borrowed x-vector network {key!r} is not in the cache at "
                f"{fitting.cache.root}. That folder must be writable. Then borrow it again."
            )
        if len(network.mean) != (n_dims := fitting.frames.values.shape[1]):
            raise InputError(
                f"The borrowed x-vector network takes {len(network.mean)} values per frame, but "
                f"this front end gives {n_dims}. Use the front end that it was trained with."
            )
        if (last := len(network.layers)) < self.layer:
            raise InputError(
                f"The borrowed x-vector network ends at layer {last}, but this stream's `layer` "
                f"is {self.layer}. Set it to {last} or less."
            )
        return network

    def _train_once(self, fitting: Fitting) -> XVector:
        rows = [int(row) for row in fitting.rows]
        speakers = [str(fitting.speakers[row]) for row in rows]
        settings = (_code(), self.width, self.epochs, self.learning_rate, int(fitting.seed))
        return fitting.cache.get_or_compute(
            "networks",
            digest(fitting.frames_key, rows, speakers, settings),
            XVector,
            lambda: self._train([fitting.frames[row] for row in rows], speakers, fitting.seed),
        )

    def _train(self, utterances: Sequence[Array], speakers: Sequence[str], seed: int) -> XVector:
        names, targets = np.unique(speakers, return_inverse=True)
        if len(names) < 2:
            raise InputError(
                "An x-vector network learns by telling speakers apart, but the training audio "
                f"has only {names.tolist()}. Add speakers, or borrow trained networks."
            )
        require_extra("neural", "torch")
        from boaw_mlops.poolers import tdnn

        trained = tdnn.train(
            utterances,
            targets,
            width=self.width,
            epochs=self.epochs,
            learning_rate=self.learning_rate,
            seed=seed,
        )
        return XVector.model_validate(trained._asdict())
