"""Whisper's encoder as an ONNX graph, built from its weights and run in ONNX Runtime."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.frontends import spectra
from boaw_mlops.frontends.checkpoint import Blueprint
from boaw_mlops.waveform.envelope import sliding

# ONNX Runtime otherwise reports its use to Microsoft. It reads this as it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime
from onnx import TensorProto, helper, numpy_helper

_LARGEST_INTEGER = 63
"""Seven bits. With eight, AVX2 saturates its sums, so processors would disagree."""
_CONTRIB = "com.microsoft"
_POSITIONS = "embed_positions.weight"


def weight_shapes(blueprint: Blueprint, blocks: int) -> dict[str, tuple[int, ...]]:
    """Give the weights that the first blocks need, under their names in transformers."""
    width, inner = blueprint.size("d_model"), blueprint.size("encoder_ffn_dim")
    layers: dict[str, tuple[int, ...]] = {
        "conv1": (width, blueprint.size("num_mel_bins"), 3),
        "conv2": (width, width, 3),
    }
    block: dict[str, tuple[int, ...]] = {
        **{f"self_attn.{part}_proj": (width, width) for part in ("q", "k", "v", "out")},
        **{f"{part}_layer_norm": (width,) for part in ("self_attn", "final")},
        **{"fc1": (inner, width), "fc2": (width, inner)},
    }
    layers |= {f"layers.{i}.{name}": shape for i in range(blocks) for name, shape in block.items()}
    if blocks == blueprint.depth:
        layers["layer_norm"] = (width,)
    return {
        _POSITIONS: (blueprint.size("max_source_positions"), width),
        **{f"{name}.weight": shape for name, shape in layers.items()},
        **{f"{name}.bias": shape[:1] for name, shape in layers.items() if "k_proj" not in name},
    }


def quantised(name: str, weights: Array) -> dict[str, Array]:
    """Turn a block's matrix into integers, with a step for each output. Leave the rest as it is.

    >>> parts = quantised("layers.0.fc1.weight", np.array([[0.63, -0.1], [0, 0]]))
    >>> parts["layers.0.fc1.weight"].tolist()
    [[63, -10], [0, 0]]
    """
    if weights.ndim != 2 or name == _POSITIONS:
        return {name: weights}
    weights = weights.astype(np.float32)
    steps = np.abs(weights).max(axis=1, keepdims=True) / _LARGEST_INTEGER
    steps[steps == 0] = 1
    return {name: np.rint(weights / steps).astype(np.int8), f"{name}_step": steps[:, 0]}


def log_mel(samples: Array, bands: int) -> Array:
    """Give Whisper's input, (n_frames, bands), without its padding to 30 s."""
    padded = np.pad(samples, spectra.WINDOW // 2, "reflect")
    windows = sliding(padded, spectra.WINDOW, spectra.HOP)[:-1]
    filters = spectra.mel_filters(bands, size=spectra.WINDOW, lowest=0, slaney=True)
    # Not BLAS, whose last digits change with the number of threads, and would move the integers.
    power = np.einsum("tf,fb->tb", spectra.magnitudes(windows, spectra.WINDOW) ** 2, filters)
    levels = np.log10(np.maximum(power, 1e-10))
    return np.asarray((np.maximum(levels, levels.max() - 8) + 4) / 4)


class Network:
    """The first blocks, in integers where the weights are `quantised`. Threads may share it."""

    def __init__(self, blueprint: Blueprint, weights: Mapping[str, Array], blocks: int) -> None:
        self._bands = blueprint.size("num_mel_bins")
        self._positions = weights[_POSITIONS].astype(np.float32)
        self.longest = 2 * spectra.HOP * len(self._positions)
        graph = _Graph(weights, blueprint.size("encoder_attention_heads"))
        states = [graph.stem("levels", "positions")]
        for block in range(blocks):
            states.append(graph.block(states[-1], f"layers.{block}"))
        if blocks == blueprint.depth:
            states[-1] = graph.norm(states[-1], "layer_norm")
        self._session = graph.session(["levels", "positions"], states)

    def states(self, samples: Array) -> spectra.States:
        levels = log_mel(samples, self._bands)
        positions = self._positions[: (len(levels) + 1) // 2]
        inputs = {"levels": levels.T[None], "positions": positions}
        return [state[0] for state in self._session.run(None, inputs)]


class _Graph:
    """Each method adds nodes, and gives the name of their (1, n_frames, n_dims) result."""

    def __init__(self, weights: Mapping[str, Array], heads: int) -> None:
        self._weights, self._heads = weights, heads
        self._nodes: list[Any] = []
        self._constants: dict[str, Array] = {}

    def stem(self, levels: str, positions: str) -> str:
        x = levels
        for layer, stride in (("conv1", 1), ("conv2", 2)):
            x = self._node("Conv", x, *self._affine(layer), pads=[1, 1], strides=[stride])
            x = self._node("Gelu", x)
        return self._node("Add", self._node("Transpose", x, perm=[0, 2, 1]), positions)

    def block(self, x: str, name: str) -> str:
        normed = self.norm(x, f"{name}.self_attn_layer_norm")
        joined = self._linear(normed, *(f"{name}.self_attn.{part}_proj" for part in "qkv"))
        parts = self._outputs("Split", [joined], 3, axis=-1, num_outputs=3)
        attended = self._node("MultiHeadAttention", *parts, domain=_CONTRIB, num_heads=self._heads)
        x = self._node("Add", x, self._linear(attended, f"{name}.self_attn.out_proj"))
        normed = self.norm(x, f"{name}.final_layer_norm")
        inner = self._node("Gelu", self._linear(normed, f"{name}.fc1"))
        return self._node("Add", x, self._linear_by_frame(inner, f"{name}.fc2"))

    def norm(self, x: str, layer: str) -> str:
        return self._node("LayerNormalization", x, *self._affine(layer))

    def session(self, inputs: list[str], outputs: list[str]) -> Any:
        def described(names: list[str]) -> list[Any]:
            return [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in names]

        # Matrices are handed over beside the graph, which may not exceed 2 GB.
        large = {name: array for name, array in self._constants.items() if array.ndim > 1}
        tensors = [
            _placeholder(name, array) if name in large else numpy_helper.from_array(array, name)
            for name, array in self._constants.items()
        ]
        graph = helper.make_graph(self._nodes, "whisper", described(inputs), described(outputs))
        graph.initializer.extend(tensors)
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid(_CONTRIB, 1)]
        model = helper.make_model(graph, ir_version=10, opset_imports=opsets)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # It would keep a plan for every length of audio.
        # On Arm with SME, those kernels quantise each row by itself, and so give other features.
        options.add_session_config_entry("mlas.disable_kleidiai", "1")
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in large.values()]
        options.add_external_initializers(list(large), values)
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )

    def _affine(self, layer: str) -> tuple[Array, Array]:
        """Give weights and bias, as float32 unless they are integers. Keys have no bias."""
        weights = self._weights[f"{layer}.weight"]
        bias = self._weights.get(f"{layer}.bias", np.zeros(len(weights))).astype(np.float32)
        return weights if weights.dtype == np.int8 else weights.astype(np.float32), bias

    def _linear(self, x: str, *layers: str, biased: bool = True) -> str:
        """Apply several layers to the same input in one product."""
        weights, bias = map(np.concatenate, zip(*map(self._affine, layers), strict=True))
        if weights.dtype != np.int8:
            return self._node("Add", self._node("MatMul", x, weights.T), bias * biased)
        steps = np.concatenate([self._weights[f"{layer}.weight_step"] for layer in layers])
        arguments = x, weights.T, steps.astype(np.float32), "", bias * biased
        return self._node("DynamicQuantizeMatMul", *arguments, domain=_CONTRIB)

    def _linear_by_frame(self, x: str, layer: str) -> str:
        """Scale each frame first. A few frames are huge here, and would round the rest away."""
        peaks = self._node("ReduceMax", x, np.array([-1]))
        peaks = self._node("Max", peaks, np.ones(1, np.float32))
        scaled = self._node("Mul", x, self._node("Reciprocal", peaks))
        product = self._node("Mul", self._linear(scaled, layer, biased=False), peaks)
        return self._node("Add", product, self._affine(layer)[1])

    def _node(self, kind: str, *inputs: str | Array, **attributes: Any) -> str:
        return self._outputs(kind, inputs, 1, **attributes)[0]

    def _outputs(self, kind: str, inputs: Any, n_outputs: int, **attributes: Any) -> list[str]:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        outputs = [f"{kind}{len(self._nodes)}.{k}" for k in range(n_outputs)]
        self._nodes.append(helper.make_node(kind, names, outputs, **attributes))
        return outputs

    def _constant(self, array: Array) -> str:
        name = f"constant{len(self._constants)}"
        self._constants[name] = np.ascontiguousarray(array)
        return name


def _placeholder(name: str, array: Array) -> Any:
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    tensor = TensorProto(name=name, dims=array.shape, data_type=kind)
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="memory")
    return tensor
