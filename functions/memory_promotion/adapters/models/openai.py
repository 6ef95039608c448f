"""Chat and embedding models behind the OpenAI API, which vLLM and Ollama also serve."""

import json
import re
from collections.abc import Sequence
from itertools import batched
from typing import Any

import httpx
from pydantic import BaseModel, Field, ValidationError

from memory_promotion.adapters.concurrency import map_concurrently
from memory_promotion.adapters.models.chat import (
    TRUNCATION_MESSAGE,
    Question,
    UnusableReply,
    parse_json_response,
)
from memory_promotion.adapters.models.vectors import (
    normalize_vector,
    prepare_embedding_input,
    translate_embedder_errors,
)
from memory_promotion.domain.errors import ModelFault, SetupError, Unavailable

# This limit includes the reasoning tokens of a reasoning model.
MAX_OUTPUT_TOKENS = 8_192
CHAT_TIMEOUT_SECONDS = 90
EMBEDDING_TIMEOUT_SECONDS = 20
CONNECT_TIMEOUT_SECONDS = 5
# 32 texts of at most 8,000 bytes stay under OpenAI's limit of 300,000 tokens per request.
EMBEDDING_BATCH_SIZE = 32

_INVALID_REQUEST_STATUSES = (400, 413, 422)
_MESSAGES_BY_FINISH_REASON = {"length": TRUNCATION_MESSAGE, "content_filter": "a content filter stopped it"}


class _Message(BaseModel):
    content: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int = 0


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


class _Embedding(BaseModel):
    index: int
    embedding: list[float]


class _Embeddings(BaseModel):
    data: list[_Embedding]


class _Endpoint:
    """An HTTP client for the OpenAI-compatible API at `base_url`.

    Errors are raised `from None`, because a message of the server or httpx can quote the prompt or the API
    key.
    """

    def __init__(self, base_url: str, api_key: str | None, timeout_seconds: float) -> None:
        if not re.match(r"https?://[^/\s]\S*\Z", base_url):
            raise SetupError("The model endpoint must be an http or https URL, usually ending in /v1.")
        key = (api_key or "").strip()
        if not re.fullmatch(r"[!-~]*", key):
            raise SetupError("The model endpoint's API key must be printable ASCII without spaces.")
        try:
            # No transport retries: the workflow retries a step that raises `Unavailable`.
            self._client = httpx.Client(
                base_url=base_url,
                headers={"Authorization": f"Bearer {key}"} if key else {},
                timeout=httpx.Timeout(timeout_seconds, connect=CONNECT_TIMEOUT_SECONDS),
            )
        except httpx.InvalidURL:
            raise SetupError("The model endpoint's URL has an invalid host or port.") from None

    def post_request[Response: BaseModel](
        self, path: str, request: dict[str, Any], response_type: type[Response]
    ) -> Response:
        try:
            response = self._client.post(path, json=request)
        except httpx.HTTPError as error:
            raise Unavailable(f"The model endpoint cannot be reached ({type(error).__name__}).") from None
        if response.status_code in _INVALID_REQUEST_STATUSES:
            raise ModelFault(
                f"The model endpoint rejected the request to {path} ({response.status_code}). "
                "Check the model's name, its context length and what it supports."
            )
        if not response.is_success:
            raise Unavailable(f"The model endpoint returned {response.status_code} for {path}.")
        try:
            return response_type.model_validate_json(response.content)
        except ValidationError:
            # The body may be a proxy's HTML page. The model did not respond, so the error is transient.
            raise Unavailable(f"The response from {path} is not in the form of the OpenAI API.") from None


class OpenAiChat:
    def __init__(self, base_url: str, model: str, api_key: str | None) -> None:
        self.name = f"openai:{model}"
        self._model = model
        self._endpoint = _Endpoint(base_url, api_key, CHAT_TIMEOUT_SECONDS)

    def answer(self, question: Question) -> object:
        # Add the schema to the prompt, because Ollama and vLLM enforce it without showing it to the model.
        instructions = f"{question.instructions}\n\nThe answer's JSON Schema: {json.dumps(question.schema)}"
        # OpenAI's reasoning models reject `temperature` and `max_tokens`.
        request = {
            "model": self._model,
            "messages": [
                {"role": "system", "content": instructions},
                {"role": "user", "content": question.data},
            ],
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": question.name, "schema": question.schema, "strict": True},
            },
            # Ollama may ignore `max_completion_tokens`, which it does not list as supported.
            "max_completion_tokens": MAX_OUTPUT_TOKENS,
        }
        completion = self._endpoint.post_request("chat/completions", request, _Completion)
        # Ollama silently truncates a prompt that exceeds its context. Each word is at least one token, so
        # this detects only a large truncation. Only OLLAMA_CONTEXT_LENGTH, not the API, sets that length.
        if completion.usage and 0 < completion.usage.prompt_tokens < len(question.data.split()):
            raise ModelFault("The model read only part of the prompt. Raise the server's context length.")
        choice = completion.choices[0]
        if choice.finish_reason != "stop":
            raise UnusableReply(
                _MESSAGES_BY_FINISH_REASON.get(choice.finish_reason or "", "it did not finish")
            )
        if not choice.message.content:
            raise UnusableReply("it was empty, or a refusal")
        return parse_json_response(choice.message.content)


class OpenAiEmbedder:
    def __init__(self, base_url: str, model: str, dimensions: int, api_key: str | None) -> None:
        self.name = f"openai:{model}"
        self.dimensions = dimensions
        self._request_defaults: dict[str, Any] = {"model": model, "encoding_format": "float"}
        # Most other models reject `dimensions`, even if it equals their native size.
        if "text-embedding-3" in model:
            self._request_defaults["dimensions"] = dimensions
        self._endpoint = _Endpoint(base_url, api_key, EMBEDDING_TIMEOUT_SECONDS)

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        with translate_embedder_errors(self.name):
            batches = map_concurrently(self._embed_batch, batched(texts, EMBEDDING_BATCH_SIZE))
        return [vector for batch in batches for vector in batch]

    def _embed_batch(self, texts: Sequence[str]) -> list[list[float]]:
        request = self._request_defaults | {"input": [prepare_embedding_input(text) for text in texts]}
        rows = sorted(
            self._endpoint.post_request("embeddings", request, _Embeddings).data, key=lambda row: row.index
        )
        if [row.index for row in rows] != list(range(len(texts))):
            raise ModelFault("The embedding model did not return one vector for each text.")
        return [normalize_vector(row.embedding, self.dimensions) for row in rows]
