"""The layer of examples/encoder_layer.cpp, with dense weights, in PyTorch and in ONNX Runtime."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

PREFIX = "encoder.layer.0."
HEADS = 12
SPARSITY = 0.9
EPS = 1e-12

Weights = dict[str, Tensor]
Layer = Callable[[Tensor], Tensor]


def pruned(weight: Tensor) -> Tensor:
    order = weight.abs().flatten().argsort(descending=True, stable=True)
    dropped = order[round(weight.numel() * (1 - SPARSITY)) :]
    return weight.flatten().index_fill(0, dropped, 0).view_as(weight)


def load_weights(checkpoint: Path) -> Weights:
    """The layer's tensors, with those of the queries, keys and values also joined as "qkv"."""
    weights = {
        name.removeprefix(PREFIX): pruned(tensor) if tensor.dim() == 2 else tensor
        for name, tensor in load_file(checkpoint).items()
        if name.startswith(PREFIX)
    }
    for kind in ("weight", "bias"):
        parts = [weights[f"attention.self.{part}.{kind}"] for part in ("query", "key", "value")]
        weights[f"qkv.{kind}"] = torch.cat(parts)
    return weights


def pytorch_functions(weights: Weights) -> Layer:
    def linear(x: Tensor, name: str) -> Tensor:
        return functional.linear(x, weights[name + ".weight"], weights[name + ".bias"])

    def norm(x: Tensor, name: str) -> Tensor:
        scale, shift = weights[name + ".weight"], weights[name + ".bias"]
        return functional.layer_norm(x, scale.shape, scale, shift, EPS)

    def layer(x: Tensor) -> Tensor:
        q, k, v = linear(x, "qkv").view(1, len(x), 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        heads = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(x.shape)
        h = norm(linear(heads, "attention.output.dense").add_(x), "attention.output.LayerNorm")
        wide = functional.gelu(linear(h, "intermediate.dense"))
        return norm(linear(wide, "output.dense").add_(h), "output.LayerNorm")

    return layer


def pytorch_module(weights: Weights) -> Layer:
    """nn.TransformerEncoderLayer, which runs as one fused call in inference."""
    features, hidden = weights["output.dense.weight"].shape
    module = torch.nn.TransformerEncoderLayer(
        features, HEADS, hidden, 0, "gelu", EPS, batch_first=True
    ).eval()
    names = {
        "self_attn.in_proj_": "qkv.",
        "self_attn.out_proj.": "attention.output.dense.",
        "norm1.": "attention.output.LayerNorm.",
        "linear1.": "intermediate.dense.",
        "linear2.": "output.dense.",
        "norm2.": "output.LayerNorm.",
    }
    kinds = ("weight", "bias")
    module.load_state_dict({a + k: weights[b + k] for a, b in names.items() for k in kinds})
    return lambda x: module(x[None])[0]


def onnx_runtime(weights: Weights, threads: int) -> Layer:
    """With the fused operators that its transformer optimiser would put in."""

    def fused(kind: str, inputs: list[str], output: str, **attributes: Any) -> Any:
        return onnx.helper.make_node(kind, inputs, [output], domain="com.microsoft", **attributes)

    def product(x: str, name: str) -> Any:
        return onnx.helper.make_node("MatMul", [x, name + ".weight"], [name])

    def add_and_norm(dense: str, skip: str, norm: str, output: str) -> Any:
        inputs = [dense, skip, norm + ".weight", norm + ".bias", dense + ".bias"]
        return fused("SkipLayerNormalization", inputs, output, epsilon=EPS)

    nodes = [
        fused("Attention", ["x", "qkv.weight", "qkv.bias"], "heads", num_heads=HEADS),
        product("heads", "attention.output.dense"),
        add_and_norm("attention.output.dense", "x", "attention.output.LayerNorm", "h"),
        product("h", "intermediate.dense"),
        fused("BiasGelu", ["intermediate.dense", "intermediate.dense.bias"], "wide"),
        product("wide", "output.dense"),
        add_and_norm("output.dense", "h", "output.LayerNorm", "y"),
    ]
    used = {name for node in nodes for name in node.input} & weights.keys()
    constants = [onnx.numpy_helper.from_array(weights[name].t().numpy(), name) for name in used]
    shape = [1, "tokens", len(weights["output.dense.bias"])]
    x, y = (onnx.helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, shape) for n in "xy")
    model = onnx.helper.make_model(
        onnx.helper.make_graph(nodes, "layer", [x], [y], constants),
        opset_imports=[
            onnx.helper.make_opsetid(*pair) for pair in (("", 17), ("com.microsoft", 1))
        ],
        ir_version=8,
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda x: torch.from_numpy(session.run(None, {"x": x.numpy()[None]})[0][0])
