"""Builds the ONNX graph of a BERT cross-encoder from its safetensors weights, with 8-bit encoder layers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

type Weights = Mapping[str, NDArray[Any]]

# From config.json of cross-encoder/ms-marco-MiniLM-L6-v2.
_LAYER_COUNT = 6
_HEAD_COUNT = 12
_LAYER_NORM_EPSILON = 1e-12
# Not 127: on x86 without VNNI, the 16-bit sum of two uint8 * int8 products would saturate.
_MAX_QUANTIZED_WEIGHT = 63
_RUNTIME_DOMAIN = "com.microsoft"


def build_cross_encoder_graph(weights: Weights) -> bytes:
    """Return a graph that maps `input_ids` and `token_type_ids`, both of shape [1, length], to one logit."""
    builder = _GraphBuilder(weights)
    hidden = builder.add_embeddings()
    for layer_index in range(_LAYER_COUNT):
        hidden = builder.add_encoder_layer(hidden, f"bert.encoder.layer.{layer_index}")
    return builder.serialize_graph(builder.add_classifier(hidden))


class _GraphBuilder:
    """Accumulates ONNX nodes and constants. Each `add_*` method returns the name of its output tensor."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._nodes: list[NodeProto] = []
        self._initializers: list[TensorProto] = []

    def add_embeddings(self) -> str:
        length = self._add_node("Size", "input_ids")
        start = self._add_constant(np.array(0, np.int64))
        step = self._add_constant(np.array(1, np.int64))
        positions = self._add_node("Range", start, length, step)
        word_vectors = self._add_embedding_lookup("word", "input_ids")
        hidden = self._add_node(
            "Add", word_vectors, self._add_embedding_lookup("token_type", "token_type_ids")
        )
        position_vectors = self._add_embedding_lookup("position", positions)
        return self._add_residual_norm(hidden, position_vectors, "bert.embeddings")

    def add_encoder_layer(self, hidden: str, prefix: str) -> str:
        projections = [
            self._add_quantized_linear(hidden, f"{prefix}.attention.self.{name}")
            for name in ("query", "key", "value")
        ]
        attention = self._add_node(
            "MultiHeadAttention", *projections, domain=_RUNTIME_DOMAIN, num_heads=_HEAD_COUNT
        )
        attention = self._add_quantized_linear(attention, f"{prefix}.attention.output.dense")
        hidden = self._add_residual_norm(attention, hidden, f"{prefix}.attention.output")
        intermediate = self._add_quantized_linear(hidden, f"{prefix}.intermediate.dense")
        intermediate = self._add_node("Gelu", intermediate, domain=_RUNTIME_DOMAIN)
        output = self._add_quantized_linear(intermediate, f"{prefix}.output.dense")
        return self._add_residual_norm(output, hidden, f"{prefix}.output")

    def add_classifier(self, hidden: str) -> str:
        first_token = self._add_node("Gather", hidden, self._add_constant(np.array(0, np.int64)), axis=1)
        pooled = self._add_node("Gemm", first_token, *self._add_parameters("bert.pooler.dense"), transB=1)
        pooled = self._add_node("Tanh", pooled)
        return self._add_node("Gemm", pooled, *self._add_parameters("classifier"), transB=1)

    def serialize_graph(self, output_name: str) -> bytes:
        inputs = [
            helper.make_tensor_value_info(name, TensorProto.INT64, [1, "length"])
            for name in ("input_ids", "token_type_ids")
        ]
        output = helper.make_tensor_value_info(output_name, TensorProto.FLOAT, [1, 1])
        graph = helper.make_graph(self._nodes, "cross_encoder", inputs, [output], self._initializers)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_RUNTIME_DOMAIN, 1)]
        return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString())

    def _add_embedding_lookup(self, table_name: str, indices: str) -> str:
        table = self._add_constant(self._weights[f"bert.embeddings.{table_name}_embeddings.weight"])
        return self._add_node("Gather", table, indices)

    def _add_residual_norm(self, hidden: str, residual: str, prefix: str) -> str:
        total = self._add_node("Add", hidden, residual)
        parameters = self._add_parameters(f"{prefix}.LayerNorm")
        return self._add_node("LayerNormalization", total, *parameters, epsilon=_LAYER_NORM_EPSILON)

    def _add_quantized_linear(self, hidden: str, prefix: str) -> str:
        matrix = self._weights[f"{prefix}.weight"].T
        scales = np.maximum(np.abs(matrix).max(axis=0), 1e-12) / _MAX_QUANTIZED_WEIGHT
        quantized_matrix = np.round(matrix / scales).astype(np.int8)
        zero_points = np.zeros(scales.shape, np.int8)
        constants = (quantized_matrix, scales, zero_points, self._weights[f"{prefix}.bias"])
        return self._add_node(
            "DynamicQuantizeMatMul", hidden, *map(self._add_constant, constants), domain=_RUNTIME_DOMAIN
        )

    def _add_parameters(self, prefix: str) -> list[str]:
        return [self._add_constant(self._weights[f"{prefix}.{name}"]) for name in ("weight", "bias")]

    def _add_constant(self, value: NDArray[Any]) -> str:
        name = f"constant_{len(self._initializers)}"
        self._initializers.append(numpy_helper.from_array(value, name))
        return name

    def _add_node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"node_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name
