"""Amazon Titan Text Embeddings V2, which accepts one text per call."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic import BaseModel, ValidationError

from memory_promotion.adapters.concurrency import map_concurrently
from memory_promotion.adapters.models.bedrock import translate_bedrock_errors
from memory_promotion.adapters.models.vectors import (
    normalize_vector,
    prepare_embedding_input,
    translate_embedder_errors,
)
from memory_promotion.domain.errors import ModelFault, SetupError

if TYPE_CHECKING:
    from mypy_boto3_bedrock_runtime import BedrockRuntimeClient


class _EmbeddingResponse(BaseModel):
    embedding: list[float]


class TitanEmbedder:
    def __init__(self, bedrock_runtime_client: BedrockRuntimeClient, model_id: str, dimensions: int) -> None:
        if dimensions not in (256, 512, 1024):
            raise SetupError(f"Titan embeds in 256, 512 or 1024 dimensions, not {dimensions}.")
        self.name = f"bedrock:{model_id}"
        self.dimensions = dimensions
        self._client = bedrock_runtime_client
        self._model_id = model_id

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        with translate_embedder_errors(self.name):
            return map_concurrently(self._embed_text, texts)

    def _embed_text(self, text: str) -> list[float]:
        request = {
            "inputText": prepare_embedding_input(text),
            "dimensions": self.dimensions,
            "normalize": True,
        }
        with translate_bedrock_errors():
            body = self._client.invoke_model(
                modelId=self._model_id,
                contentType="application/json",
                accept="application/json",
                body=json.dumps(request),
            )["body"].read()
        try:
            response = _EmbeddingResponse.model_validate_json(body)
        except ValidationError:
            raise ModelFault("Bedrock's response has no embedding. Check that the model is Titan.") from None
        return normalize_vector(response.embedding, self.dimensions)
