"""A cross-encoder that runs in this process, on the CPU."""

import os
from collections.abc import Sequence

import numpy as np
from safetensors.numpy import load_file
from tokenizers import Tokenizer, Truncation

from memory_promotion.adapters.local_models.cross_encoder_graph import build_cross_encoder_graph
from memory_promotion.adapters.local_models.model_hub import HubModel
from memory_promotion.domain.errors import SetupError

HUB_MODEL = HubModel(
    "cross-encoder/ms-marco-MiniLM-L6-v2", "233902d25c440f23af6f7d6e94d2946bac0bee0a", error_type=SetupError
)
# The limit on the combined length of the query and one passage.
MAX_TOKENS = 256


class OnnxReranker:
    """Scores the relevance of passages to a query with ms-marco-MiniLM-L6-v2. Thread-safe."""

    def __init__(self) -> None:
        # onnxruntime reads ORT_DISABLE_TELEMETRY on import.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # One thread per request leaves the other cores to concurrent requests and to PostgreSQL.
        options.intra_op_num_threads = 1
        graph = build_cross_encoder_graph(load_file(HUB_MODEL.fetch_file("model.safetensors")))
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._tokenizer = Tokenizer.from_file(HUB_MODEL.fetch_file("tokenizer.json")).compile()

    def score_passages(self, query: str, passages: Sequence[str]) -> list[float]:
        pairs = [(query, passage) for passage in passages]
        encodings = self._tokenizer.encode_batch(pairs, truncation=Truncation(MAX_TOKENS))
        # Score each pair separately, so that it needs no padding and its quantization does not depend on the
        # other pairs.
        return [self._score_pair(encoding.ids, encoding.type_ids) for encoding in encodings]

    def _score_pair(self, token_ids: Sequence[int], type_ids: Sequence[int]) -> float:
        inputs = {
            "input_ids": np.array([token_ids], dtype=np.int64),
            "token_type_ids": np.array([type_ids], dtype=np.int64),
        }
        (logits,) = self._session.run(None, inputs)
        return float(logits.item())
