"""Runs the encoders that read waveforms in torch: wav2vec 2.0, HuBERT and WavLM."""

from collections.abc import Mapping
from typing import Any

import torch
import transformers
from torch.nn import functional
from torch.nn.utils import parametrize

from boaw_mlops.base.records import Array
from boaw_mlops.frontends.checkpoint import Blueprint
from boaw_mlops.frontends.spectra import States
from boaw_mlops.frontends.torch_threads import one_thread


def _skeleton(blueprint: Blueprint, blocks: int) -> Any:
    """Build the first blocks, with no memory behind their weights."""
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
    model.encoder.layers = model.encoder.layers[:blocks]
    return model.eval()


def weight_shapes(blueprint: Blueprint, blocks: int) -> dict[str, tuple[int, ...]]:
    """Give the weights that the first blocks need."""
    return {name: tuple(w.shape) for name, w in _skeleton(blueprint, blocks).state_dict().items()}


class Network:
    """The first blocks. Threads may share it."""

    longest = 320_000
    """20 s, about the longest audio that these models were trained on."""

    @one_thread()
    def __init__(self, blueprint: Blueprint, weights: Mapping[str, Array], blocks: int) -> None:
        self._blueprint = blueprint
        self._model = _skeleton(blueprint, blocks)
        tensors = {name: torch.tensor(array).float() for name, array in weights.items()}
        self._model.load_state_dict(tensors, assign=True)
        for module in list(self._model.modules()):
            if parametrize.is_parametrized(module):
                # Otherwise the weight norm is worked out again for every utterance.
                parametrize.remove_parametrizations(module, "weight")

    @one_thread()
    @torch.inference_mode()
    def states(self, samples: Array) -> States:
        model, encoder = self._model, self._model.encoder
        waveform = torch.tensor(samples, dtype=torch.float32)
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
        return [state[0].numpy() for state in states]
