"""A small natural language inference model, run from its published weights.

This is the forward pass of DeBERTa-v3 (He et al., 2021) in NumPy, which avoids a dependency on PyTorch.
"""

import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from memory_promotion.adapters.local_models.model_hub import HubModel
from memory_promotion.domain.errors import Unavailable

HUB_MODEL = HubModel(
    "cross-encoder/nli-deberta-v3-xsmall", "a150876415327c80daeff35ca6f68f5ed8cf5c24", error_type=Unavailable
)
# From the config.json of that revision.
MAX_TOKENS = 512
_LAYER_NAMES = [f"deberta.encoder.layer.{index}" for index in range(12)]
_HEAD_COUNT = 6
_HEAD_SIZE = 64
_BUCKET_COUNT = 256
_LAYER_NORM_EPSILON = 1e-7

type Array = NDArray[Any]


class EntailmentScores(NamedTuple):
    """Probabilities, in the order of the model's labels."""

    contradiction: float
    entailment: float
    neutral: float


class EntailmentModel:
    """Scores whether a premise entails or contradicts a hypothesis. Thread-safe."""

    def __init__(self) -> None:
        self._tokenizer = Tokenizer.from_file(HUB_MODEL.fetch_file("tokenizer.json")).compile()
        self._weights = _memory_map_tensors(Path(HUB_MODEL.fetch_file("model.safetensors")))
        distance_embeddings = self._weights["deberta.encoder.rel_embeddings.weight"]
        distance_embeddings = self._apply_layer_norm(distance_embeddings, "deberta.encoder.LayerNorm")
        self._distance_heads = {
            layer: (
                self._project_heads(distance_embeddings, layer, "query"),
                self._project_heads(distance_embeddings, layer, "key"),
            )
            for layer in _LAYER_NAMES
        }

    def score_entailment(self, premise: str, hypothesis: str) -> EntailmentScores:
        """Return the probabilities that `premise` contradicts, entails or is neutral to `hypothesis`.

        A pair of over `MAX_TOKENS` tokens is scored as neutral, because truncation could reverse its meaning.
        """
        token_ids = self._tokenizer.encode((premise, hypothesis), encode_special_tokens=True).ids
        if len(token_ids) > MAX_TOKENS:
            return EntailmentScores(contradiction=0, entailment=0, neutral=1)
        hidden = self._weights["deberta.embeddings.word_embeddings.weight"][token_ids]
        hidden = self._apply_layer_norm(hidden, "deberta.embeddings.LayerNorm")
        buckets = _compute_distance_buckets(len(token_ids))
        for layer in _LAYER_NAMES:
            hidden = self._add_residual(
                hidden, self._apply_attention(hidden, buckets, layer), f"{layer}.attention.output"
            )
            intermediate = _apply_gelu(self._apply_linear(hidden, f"{layer}.intermediate.dense"))
            hidden = self._add_residual(hidden, intermediate, f"{layer}.output")
        pooled = _apply_gelu(self._apply_linear(hidden[0], "pooler.dense"))
        return EntailmentScores(*_apply_softmax(self._apply_linear(pooled, "classifier")).tolist())

    def _apply_attention(self, hidden: Array, buckets: Array, layer: str) -> Array:
        queries, keys, values = (
            self._project_heads(hidden, layer, projection) for projection in ("query", "key", "value")
        )
        bucket_range = slice(buckets.min(), buckets.max() + 1)
        distance_queries, distance_keys = (heads[:, bucket_range] for heads in self._distance_heads[layer])
        positions = np.arange(len(hidden))
        offsets = buckets - bucket_range.start
        scores = queries @ keys.mT
        scores += (queries @ distance_keys.mT)[:, positions[:, np.newaxis], offsets]
        scores += (keys @ distance_queries.mT)[:, positions, offsets]
        attended: Array = _apply_softmax(scores / math.sqrt(3 * _HEAD_SIZE)) @ values
        return attended.swapaxes(0, 1).reshape(hidden.shape)

    def _project_heads(self, rows: Array, layer: str, projection: str) -> Array:
        projected = self._apply_linear(rows, f"{layer}.attention.self.{projection}_proj")
        return projected.reshape(-1, _HEAD_COUNT, _HEAD_SIZE).swapaxes(0, 1)

    def _add_residual(self, hidden: Array, update: Array, name: str) -> Array:
        return self._apply_layer_norm(
            hidden + self._apply_linear(update, f"{name}.dense"), f"{name}.LayerNorm"
        )

    def _apply_linear(self, rows: Array, name: str) -> Array:
        result: Array = rows @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]
        return result

    def _apply_layer_norm(self, rows: Array, name: str) -> Array:
        scaled = (rows - rows.mean(-1, keepdims=True)) / np.sqrt(
            rows.var(-1, keepdims=True) + _LAYER_NORM_EPSILON
        )
        result: Array = scaled * self._weights[f"{name}.weight"] + self._weights[f"{name}.bias"]
        return result


def _memory_map_tensors(path: Path) -> dict[str, Array]:
    """Memory-map a safetensors file, so that the unused rows of its large embedding table are not loaded."""
    content = np.asarray(np.memmap(path, mode="r"))
    data_start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    return {
        # BLAS requires aligned arrays, which safetensors does not guarantee.
        name: np.require(
            content[data_start:][slice(*entry["data_offsets"])].view("<f4"), requirements="A"
        ).reshape(entry["shape"])
        for name, entry in json.loads(content[8:data_start].tobytes()).items()
        if entry.get("dtype") == "F32"
    }


def _compute_distance_buckets(length: int) -> Array:
    """Return each token pair's relative position bucket: exact for short distances, otherwise logarithmic."""
    distance = np.subtract.outer(np.arange(length), np.arange(length))
    max_exact_distance = _BUCKET_COUNT // 2
    log_ratio = np.log(np.maximum(abs(distance), max_exact_distance) / max_exact_distance) / math.log(
        (MAX_TOKENS - 1) / max_exact_distance
    )
    log_buckets = np.sign(distance) * (
        np.ceil(log_ratio * (max_exact_distance - 1)).astype(int) + max_exact_distance
    )
    buckets: Array = np.where(abs(distance) <= max_exact_distance, distance, log_buckets) + _BUCKET_COUNT
    return buckets


def _apply_gelu(values: Array) -> Array:
    # NumPy has no erf, so this is the tanh approximation.
    result: Array = 0.5 * values * (1 + np.tanh(values * (0.7978845608 + 0.0356774081 * values * values)))
    return result


def _apply_softmax(scores: Array) -> Array:
    exponentials = np.exp(scores - scores.max(-1, keepdims=True))
    result: Array = exponentials / exponentials.sum(-1, keepdims=True)
    return result
