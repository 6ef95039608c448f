"""Reranking models on Amazon Bedrock, through the Rerank operation of `bedrock-agent-runtime`."""

import math
from collections.abc import Sequence
from typing import Any

from memory_promotion.adapters.models.bedrock import translate_bedrock_errors
from memory_promotion.domain.errors import ModelFault

# The maximum of RerankTextDocument.text, in characters.
MAX_TEXT_LENGTH = 32_000


class BedrockReranker:
    def __init__(self, agent_runtime_client: Any, model_id: str) -> None:
        self._client = agent_runtime_client
        metadata = agent_runtime_client.meta
        self._model_arn = (
            f"arn:{metadata.partition}:bedrock:{metadata.region_name}::foundation-model/{model_id}"
        )

    def score_passages(self, query: str, passages: Sequence[str]) -> list[float]:
        """Return one score per passage. The API accepts 1 to 1,000 `passages`."""
        with translate_bedrock_errors():
            pages = self._client.get_paginator("rerank").paginate(**self._build_request(query, passages))
            results = [result for page in pages for result in page.get("results", [])]
        scores = {result.get("index"): result.get("relevanceScore", math.nan) for result in results}
        ordered_scores = [scores.get(index, math.nan) for index in range(len(passages))]
        if len(results) != len(passages) or not all(map(math.isfinite, ordered_scores)):
            raise ModelFault(
                f"Rerank must return one finite relevanceScore for each of {len(passages)} sources. "
                f"Its {len(results)} results do not."
            )
        return ordered_scores

    def _build_request(self, query: str, passages: Sequence[str]) -> dict[str, Any]:
        documents = [{"type": "TEXT", "textDocument": {"text": text[:MAX_TEXT_LENGTH]}} for text in passages]
        return {
            "queries": [{"type": "TEXT", "textQuery": {"text": query[:MAX_TEXT_LENGTH]}}],
            "sources": [{"type": "INLINE", "inlineDocumentSource": document} for document in documents],
            "rerankingConfiguration": {
                "type": "BEDROCK_RERANKING_MODEL",
                "bedrockRerankingConfiguration": {
                    "modelConfiguration": {"modelArn": self._model_arn},
                    "numberOfResults": len(passages),
                },
            },
        }
