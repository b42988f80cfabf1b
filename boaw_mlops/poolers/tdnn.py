"""The x-vector network of Snyder et al. (2018) in PyTorch, and its training."""

import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from boaw_mlops.base.interruption import interruptible
from boaw_mlops.base.records import Array
from boaw_mlops.frontends.torch_threads import one_thread

CONTEXTS = (2, 4, 7, 7, 7)
"""Frames that the output of each time-delay layer depends on, on each side."""
BLOCK = 2048
"""Frames of one utterance that pass through the layers at once."""
CROP = 84
"""Frames in a training example, context included."""
BATCH = 32
TRAINING_STEP = 3
"""Training pools every third frame. Layer 3's taps are three apart, so layers 2 to 5 can skip
the other frames altogether, and the same work covers three times the audio."""
EMBEDDING_LAYERS = 6
VARIANCE_FLOOR = 1e-5


class _Layer(NamedTuple):
    weight: Tensor
    bias: Tensor
    mean: Tensor
    variance: Tensor

    @classmethod
    def random(cls, n_in: int, n_out: int, random: np.random.Generator, device: str) -> Self:
        weight = random.uniform(-1, 1, (n_in, n_out)) / math.sqrt(n_in)
        return cls(
            torch.tensor(weight, dtype=torch.float32, device=device, requires_grad=True),
            torch.zeros(n_out, device=device, requires_grad=True),
            torch.zeros(n_out, device=device),
            torch.ones(n_out, device=device),
        )

    def affine(self, inputs: Tensor) -> Tensor:
        return torch.addmm(self.bias, inputs, self.weight)

    def activate(self, outputs: Tensor, *, training: bool) -> Tensor:
        return functional.batch_norm(outputs.relu_(), self.mean, self.variance, training=training)


def _splice(hidden: Tensor, taps: int, gap: int, step: int) -> Tensor:
    """Put each output's taps side by side. One matrix product then beats `Conv1d` on a CPU."""
    if taps == 1:
        return hidden
    starts = hidden.shape[1] - (taps - 1) * gap
    return torch.cat([hidden[:, tap * gap : tap * gap + starts : step] for tap in range(taps)], 2)


@dataclass(frozen=True)
class _Network:
    mean: Array
    deviation: Array
    layers: Sequence[_Layer]
    """Five frame layers, segment layers 6 and 7, and the output; or the first few of those."""

    def frame_level(self, windows: Array, *, step: int, training: bool) -> Tensor:
        """Map (batch, n_frames, n_dims) to the last frame layer, at every `step`-th frame."""
        hidden = torch.tensor(
            (windows - self.mean) / self.deviation, device=self.layers[0].weight.device
        )
        delays = [(5, 1, 1), (3, 2, step), (3, 3 // step, 1), (1, 1, 1), (1, 1, 1)]
        for layer, delay in zip(self.layers, delays, strict=False):
            outputs = layer.affine(_splice(hidden, *delay).flatten(0, 1))
            hidden = layer.activate(outputs, training=training).unflatten(0, (len(windows), -1))
        return hidden

    def segment_level(self, mean: Tensor, square: Tensor) -> Tensor:
        """Map the last frame layer's mean and mean square, each (batch, n_units), to embeddings."""
        deviation = (square - mean.square()).clamp(min=VARIANCE_FLOOR).sqrt()
        pooled = torch.cat([mean, deviation], 1).float()
        return self.layers[5].affine(pooled) if len(self.layers) >= EMBEDDING_LAYERS else pooled

    def logits(self, embeddings: Tensor, *, training: bool) -> Tensor:
        sixth, seventh, output = self.layers[5:]
        hidden = seventh.affine(sixth.activate(embeddings, training=training))
        return output.affine(seventh.activate(hidden, training=training))

    @torch.no_grad()
    def embed(self, utterance: Array, *, step: int = 1) -> Tensor:
        """Map (n_frames, n_dims) to (1, n_features). The outer frames repeat as context."""
        context = CONTEXTS[: len(self.layers)][-1]
        count, sums = 0, []
        for start in interruptible(range(0, len(utterance), BLOCK)):
            times = np.arange(start - context, min(start + BLOCK, len(utterance)) + context)
            window = utterance[times.clip(0, len(utterance) - 1)]
            hidden = self.frame_level(window[None], step=step, training=False).double()
            count += hidden.shape[1]
            sums.append(torch.stack([hidden.sum(1), hidden.square().sum(1)]))
        return self.segment_level(*torch.stack(sums).sum(0) / count)


@one_thread()
def embed(
    utterances: Iterable[Array],
    mean: Array,
    deviation: Array,
    layers: Sequence[Mapping[str, Array]],
) -> Array:
    """Give a row for each utterance, one at a time and on the CPU, so served equals evaluated."""
    tensors = [_Layer(*(torch.tensor(layer[name]) for name in _Layer._fields)) for layer in layers]
    network = _Network(mean, deviation, tensors)
    return torch.cat([network.embed(utterance) for utterance in utterances]).numpy()


class Trained(NamedTuple):
    mean: Array
    deviation: Array
    layers: list[dict[str, Array]]
    history: dict[str, list[float]]


def held_back(speakers: Array) -> Array:
    """Mark every tenth utterance of each speaker, from the third. All seeds spare the same ones.

    >>> np.flatnonzero(held_back(np.array([0, 0, 1, 1, 1, 1]))).tolist()
    [4]
    """
    spared = np.zeros(len(speakers), bool)
    for speaker in np.unique(speakers):
        spared[np.flatnonzero(speakers == speaker)[2::10]] = True
    return spared


@one_thread()
def train(
    utterances: Sequence[Array],
    speakers: Array,
    *,
    width: int,
    epochs: int,
    learning_rate: float,
    seed: int,
) -> Trained:
    """Learn to name the speaker, numbered from 0, of random crops of the utterances."""
    random = np.random.default_rng(seed)
    spared = held_back(speakers)
    learnt = list(compress(utterances, ~spared))
    unseen = list(compress(utterances, spared))
    network = _untrained(learnt, width, int(speakers.max()) + 1, random)

    steps = math.ceil(sum(map(len, learnt)) / (CROP * BATCH))
    batches = _crops(learnt, speakers[~spared], random)
    parameters = [tensor for layer in network.layers for tensor in (layer.weight, layer.bias)]
    optimiser = torch.optim.AdamW(parameters, weight_decay=0.05, fused=True)
    rates = learning_rate * _one_cycle(epochs * steps).reshape(epochs, steps)

    history: dict[str, list[float]] = {}
    with _flushing_denormals():
        for epoch, epoch_rates in enumerate(rates, 1):
            losses = [_update(network, optimiser, rate, *next(batches)) for rate in epoch_rates]
            history.setdefault("train_loss", []).append(float(np.mean(losses)))
            if unseen:
                step = 1 if epoch == epochs else TRAINING_STEP
                accuracy = _accuracy(network, unseen, speakers[spared], step)
                history.setdefault("held_back_accuracy", []).append(accuracy)
    layers = [
        {name: tensor.numpy(force=True) for name, tensor in layer._asdict().items()}
        for layer in network.layers[:EMBEDDING_LAYERS]
    ]
    return Trained(network.mean, network.deviation, layers, history)


def _untrained(
    utterances: Sequence[Array], width: int, n_speakers: int, random: np.random.Generator
) -> _Network:
    count = sum(map(len, utterances))
    mean = sum(utterance.sum(0, dtype=np.float64) for utterance in utterances) / count
    variance = sum(np.square(utterance - mean).sum(0) for utterance in utterances) / count
    deviation = np.sqrt(variance + VARIANCE_FLOOR)

    pooled = round(width * 1500 / 512)
    n_in = [5 * utterances[0].shape[1], 3 * width, 3 * width, width, width, 2 * pooled]
    n_out = [width, width, width, width, pooled, width]
    shapes = [*zip(n_in, n_out, strict=True), (width, width), (width, n_speakers)]
    device = "cuda" if torch.cuda.is_available() else "cpu"
    layers = [_Layer.random(*shape, random, device) for shape in shapes]
    return _Network(np.asarray(mean, np.float32), np.asarray(deviation, np.float32), layers)


def _crops(
    utterances: Sequence[Array], speakers: Array, random: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    """Yield (BATCH, CROP, n_dims) crops and their speakers, for ever. Short utterances loop."""
    lengths = np.array([len(utterance) for utterance in utterances])
    while True:
        rows = random.choice(len(lengths), BATCH, p=lengths / lengths.sum())
        starts = random.integers(np.maximum(lengths[rows] - CROP, 0), endpoint=True)
        times = (starts[:, None] + np.arange(CROP)) % lengths[rows, None]
        crops = [utterances[row][crop] for row, crop in zip(rows, times, strict=True)]
        yield np.stack(crops), speakers[rows]


def _one_cycle(steps: int) -> Array:
    """Rise to 1 over the first fifth of the steps, then fall to 0."""
    return np.asarray(np.interp((np.arange(steps) + 0.5) / steps, [0, 0.2, 1], [0, 1, 0]))


def _update(
    network: _Network, optimiser: torch.optim.Optimizer, rate: float, crops: Array, speakers: Array
) -> float:
    hidden = network.frame_level(crops, step=TRAINING_STEP, training=True)
    embeddings = network.segment_level(hidden.mean(1), (hidden * hidden).mean(1))
    logits = network.logits(embeddings, training=True)
    loss = functional.cross_entropy(logits, torch.tensor(speakers, device=logits.device))
    optimiser.param_groups[0]["lr"] = float(rate)
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    return loss.item()


@torch.no_grad()
def _accuracy(network: _Network, utterances: Sequence[Array], speakers: Array, step: int) -> float:
    embeddings = torch.cat([network.embed(utterance, step=step) for utterance in utterances])
    guesses = network.logits(embeddings, training=False).argmax(1)
    return float(np.mean(guesses.numpy(force=True) == speakers))


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """Adam's averages for a dead unit decay into denormals, on which many processors crawl."""
    before = sys.float_info.min / 2 == 0  # torch has no call that tells.
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        # The mode belongs to the thread, whose next call must not inherit it.
        torch.set_flush_denormal(before)
