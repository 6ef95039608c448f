"""Sentence embeddings computed in this process, on the CPU."""

import os
from collections.abc import Sequence
from itertools import batched

import numpy as np
from tokenizers import Padding, Tokenizer, Truncation

from memory_promotion.adapters.local_models.model_hub import HubModel
from memory_promotion.domain.errors import SetupError

HUB_MODEL = HubModel(
    "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9", error_type=SetupError
)
MAX_TOKENS = 256
BATCH_SIZE = 4  # on a CPU, larger batches take more memory and are no faster


class OnnxEmbedder:
    """Embeds texts with all-MiniLM-L6-v2 on ONNX Runtime. Thread-safe."""

    name = "onnx:all-MiniLM-L6-v2"
    dimensions = 384

    def __init__(self) -> None:
        # onnxruntime reads ORT_DISABLE_TELEMETRY on import.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # Spinning idle threads would take CPU time from other requests.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._tokenizer = Tokenizer.from_file(HUB_MODEL.fetch_file("tokenizer.json")).compile()
        self._model = onnxruntime.InferenceSession(
            HUB_MODEL.fetch_file("onnx/model.onnx"), options, providers=["CPUExecutionProvider"]
        )

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """Return a unit vector for each text, computed from its first `MAX_TOKENS` tokens."""
        # A batch is padded to its longest text, so batch texts of similar length together.
        sorted_indices = sorted(range(len(texts)), key=lambda index: len(texts[index]))
        vectors: dict[int, list[float]] = {}
        for batch in batched(sorted_indices, BATCH_SIZE):
            vectors.update(zip(batch, self._embed_batch([texts[index] for index in batch]), strict=True))
        return [vectors[index] for index in range(len(texts))]

    def _embed_batch(self, texts: list[str]) -> list[list[float]]:
        encodings = self._tokenizer.encode_batch(texts, padding=Padding(), truncation=Truncation(MAX_TOKENS))
        token_ids = np.array([encoding.ids for encoding in encodings], dtype=np.int64)
        mask = np.array([encoding.attention_mask for encoding in encodings], dtype=np.int64)
        inputs = {"input_ids": token_ids, "attention_mask": mask, "token_type_ids": np.zeros_like(token_ids)}
        (token_vectors,) = self._model.run(["last_hidden_state"], inputs)
        # After normalization, the sum of the unmasked token vectors equals their mean.
        pooled = (token_vectors * mask[:, :, np.newaxis]).sum(axis=1)
        vectors: list[list[float]] = (pooled / np.linalg.norm(pooled, axis=1, keepdims=True)).tolist()
        return vectors
