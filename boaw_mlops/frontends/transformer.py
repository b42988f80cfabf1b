"""Runs the encoder of a transformers speech model on the CPU, layer by layer."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.nn import functional
from torch.nn.utils import parametrize

from boaw_mlops.base.records import Array
from boaw_mlops.errors import InputError
from boaw_mlops.frontends.checkpoint import Blueprint
from boaw_mlops.frontends.torch_threads import one_thread

SHORTEST = 400
"""Samples that make one frame. Shorter audio is padded with silence."""
HOP = 320
WAVEFORM_CHUNK = 1000 * HOP
"""20 s, about the longest audio that the models which read waveforms were trained on."""


def _skeleton(blueprint: Blueprint, layer: int | None) -> Any:
    """Build the encoder up to a layer, with no memory behind its weights."""
    overrides = {
        # Left to the config file, this could name a kernel to download and run.
        "attn_implementation": "eager" if blueprint.architecture == "wavlm" else "sdpa",
        "mask_time_prob": 0.0,
        "mask_feature_prob": 0.0,
        "add_adapter": False,
    }
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        config = transformers.AutoConfig.for_model(**blueprint.config | overrides)
        with torch.device("meta"):
            model = transformers.AutoModel.from_config(config, trust_remote_code=False)
    finally:
        transformers.logging.set_verbosity(verbosity)
    model.encoder.layers = model.encoder.layers[:layer]
    return (model.encoder if blueprint.architecture == "whisper" else model).eval()


def _own_name(stored: str, architecture: str) -> str:
    """Drop the prefix that a task's head adds, and rename the weight norm of older files."""
    prefix = r"(model\.)?encoder" if architecture == "whisper" else architecture
    name = re.sub(rf"^{prefix}\.", "", stored)
    name = name.replace(".weight_g", ".parametrizations.weight.original0")
    return name.replace(".weight_v", ".parametrizations.weight.original1")


def read_weights(
    files: Sequence[Path], blueprint: Blueprint, layer: int | None
) -> dict[str, Array]:
    """Read, as float32, only the weights that the encoder needs up to a layer."""
    wanted = _skeleton(blueprint, layer).state_dict()
    found = {}
    for path in files:
        try:
            with safe_open(path, "pt") as file:
                for stored in file.keys():  # noqa: SIM118  It cannot be iterated.
                    if (name := _own_name(stored, blueprint.architecture)) in wanted:
                        found[name] = file.get_tensor(stored).float().numpy()
        except SafetensorError as error:
            raise InputError(f"Cannot read {path}: {error}. Fetch or save it again.") from error
    for name, tensor in wanted.items():
        if name not in found or found[name].shape != tensor.shape:
            raise InputError(
                f"The model in {files[0].parent} lacks the weight {name!r} of shape "
                f"{tuple(tensor.shape)} that its config.json calls for. Fetch or save it again."
            )
    return found


class SpeechEncoder:
    """A loaded encoder, which threads may share. Long audio goes through it in equal chunks."""

    @one_thread()
    def __init__(
        self, blueprint: Blueprint, weights: Mapping[str, Array], layer: int | None
    ) -> None:
        self._blueprint = blueprint
        self._model = _skeleton(blueprint, layer)
        tensors = {name: torch.tensor(array).float() for name, array in weights.items()}
        self._model.load_state_dict(tensors, assign=True)
        for module in list(self._model.modules()):
            if parametrize.is_parametrized(module):
                # Otherwise the weight norm is worked out again for every utterance.
                parametrize.remove_parametrizations(module, "weight")

        config = self._model.config
        if blueprint.architecture == "whisper":
            extractor = transformers.WhisperFeatureExtractor(feature_size=config.num_mel_bins)
            self._mel_filters = torch.tensor(extractor.mel_filters.T, dtype=torch.float32)
            self._chunk, self._states = config.max_source_positions * HOP, self._whisper_states
        else:
            self._chunk, self._states = WAVEFORM_CHUNK, self._waveform_states

    @one_thread()
    @torch.inference_mode()
    def frames(self, samples: Array) -> Array:
        """Give the last loaded layer, (n_frames, width)."""
        return torch.cat([states[-1] for states in self._chunks(samples)]).numpy()

    @one_thread()
    @torch.inference_mode()
    def summaries(self, samples: Array) -> Array:
        """Give each layer's mean and standard deviation over time, (n_layers, 2 * width)."""
        count, sums = 0, torch.zeros((), dtype=torch.float64)
        for states in self._chunks(samples):
            layers = map(Tensor.double, states)
            count += len(states[0])
            sums = sums + torch.stack([torch.stack([x.sum(0), x.square().sum(0)]) for x in layers])
        mean, square = (sums / count).unbind(1)
        deviation = (square - mean.square()).clamp(min=0).sqrt()
        return torch.cat([mean, deviation], 1).float().numpy()

    def _chunks(self, samples: Array) -> Iterator[list[Tensor]]:
        """Yield, for each chunk, the (n_frames, width) output of every layer."""
        if len(samples) < SHORTEST:
            samples = np.pad(samples, (0, SHORTEST - len(samples)))
        for chunk in np.array_split(samples, math.ceil(len(samples) / self._chunk)):
            yield [state[0] for state in self._states(torch.tensor(chunk, dtype=torch.float32))]

    def _log_mel(self, waveform: Tensor) -> Tensor:
        """Whisper's input, (n_bands, n_frames), without its padding to 30 s."""
        spectrum = torch.stft(
            waveform, 400, 160, window=torch.hann_window(400), return_complex=True
        )
        power = spectrum[:, :-1].abs().square().contiguous()
        levels = (self._mel_filters @ power).clamp(min=1e-10).log10()
        return (torch.maximum(levels, levels.max() - 8) + 4) / 4

    def _whisper_states(self, waveform: Tensor) -> list[Tensor]:
        encoder = self._model
        hidden = functional.gelu(encoder.conv1(self._log_mel(waveform)[None]))
        hidden = functional.gelu(encoder.conv2(hidden)).transpose(1, 2).contiguous()
        states = [hidden + encoder.embed_positions.weight[: hidden.shape[1]]]
        for block in encoder.layers:
            states.append(block(states[-1], None))
        if len(encoder.layers) == self._blueprint.depth:
            states[-1] = encoder.layer_norm(states[-1])
        return states

    def _waveform_states(self, waveform: Tensor) -> list[Tensor]:
        model, encoder = self._model, self._model.encoder
        if self._blueprint.normalise:
            waveform = functional.layer_norm(waveform, waveform.shape, eps=1e-7)
        hidden = model.feature_projection(model.feature_extractor(waveform[None]).transpose(1, 2))
        if self._blueprint.architecture != "hubert":
            hidden, _ = hidden
        hidden = hidden + encoder.pos_conv_embed(hidden)
        norm_last = model.config.do_stable_layer_norm
        states = [hidden if norm_last else encoder.layer_norm(hidden)]
        position_bias = None
        for block in encoder.layers:
            if self._blueprint.architecture == "wavlm":
                hidden, position_bias = block(states[-1], position_bias=position_bias)
            else:
                hidden = block(states[-1])
            states.append(hidden)
        if norm_last and len(encoder.layers) == self._blueprint.depth:
            states[-1] = encoder.layer_norm(states[-1])
        return states
