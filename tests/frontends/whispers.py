"""Small Whisper models with random weights, written without torch."""

import json

import numpy as np
from safetensors.numpy import save_file

from boaw_mlops.frontends.checkpoint import Blueprint
from boaw_mlops.frontends.whisper import weight_shapes

CONFIG = {
    "model_type": "whisper",
    "d_model": 32,
    "encoder_layers": 6,
    "encoder_attention_heads": 2,
    "encoder_ffn_dim": 64,
    "num_mel_bins": 80,
    "max_source_positions": 100,
}


def write_whisper(folder, seed=0, dtype=np.float32):
    rng, weights = np.random.default_rng(seed), {}
    shapes = weight_shapes(Blueprint(config=CONFIG, normalise=True), CONFIG["encoder_layers"])
    for name, shape in shapes.items():
        spread = np.prod(shape[1:]) ** -0.5 if shape[1:] else 0.1
        values = rng.normal(name.endswith("norm.weight"), spread, shape)
        weights[f"model.encoder.{name}"] = (np.round(values * 64) / 64).astype(dtype)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(CONFIG))
    save_file(weights, folder / "model.safetensors")
    return folder
