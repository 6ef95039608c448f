"""Bedrock runtime and the OpenAI API on one loopback port, for real boto3 and httpx clients.

    with run_model_server() as server:
        chat = BedrockChat(server.create_bedrock_client(), NOVA_MODEL_ID)
        chat = OpenAiChat(server.openai_url, "any-model", API_KEY)
        server.script_chats(THROTTLED, TruncatedResponse(), TextResponse("Gladly!"), {"answers": [...]})
        server.outage = UNAVAILABLE  # every call fails, until this is None again

Setting AWS_ENDPOINT_URL_BEDROCK_RUNTIME to `server.url` also works. A call without a scripted response gets
a default response from `responses.py`.
"""

import json
import math
import threading
from collections import deque
from contextlib import contextmanager
from dataclasses import dataclass

import boto3
from botocore.config import Config
from flask import Flask, request
from jsonschema import validate

from memory_promotion.local.http_server import get_listener_url, open_listener, start_http_server
from tests.support.models import validation
from tests.support.models.responses import build_default_response, compute_word_hash_vector

NOVA_MODEL_ID = "us.amazon.nova-micro-v1:0"
TITAN_MODEL_ID = "amazon.titan-embed-text-v2:0"
API_KEY = "key-of-the-model-double"
# The vector size when a request has no `dimensions`.
NATIVE_DIMENSIONS = 384


@dataclass(frozen=True)
class ModelFailure:
    status: int
    bedrock_code: str


THROTTLED = ModelFailure(429, "ThrottlingException")
UNAVAILABLE = ModelFailure(503, "ServiceUnavailableException")
ACCESS_DENIED = ModelFailure(403, "AccessDeniedException")
TIMED_OUT = ModelFailure(408, "ModelTimeoutException")
VALIDATION_FAILED = ModelFailure(400, "ValidationException")
MALFORMED_TOOL_CALL = ModelFailure(424, "ModelErrorException")


@dataclass(frozen=True)
class TextResponse:
    text: str


@dataclass(frozen=True)
class TruncatedResponse:
    """A response that stops early. On Bedrock the tool input looks complete: only `stopReason` differs."""

    bedrock_reason: str = "max_tokens"
    openai_reason: str = "length"


@dataclass(frozen=True)
class RawResponse:
    """The body of a 200 response, sent without validation."""

    body: str


@dataclass(frozen=True)
class ModelCall:
    """A valid request. For an embedding request, `prompt` is None and `data` is the texts."""

    api: str
    model: str
    body: dict
    data: object
    prompt: str | None = None
    instructions: str = ""


class ModelServer:
    def __init__(self, url):
        self.url = url
        self.openai_url = f"{url}/v1"
        self._lock = threading.Lock()
        self.reset_state()

    def reset_state(self):
        self.calls = []
        # The error message of each request that failed validation.
        self.violations = []
        self.outage = None
        # None disables authentication, as on Ollama.
        self.api_key = API_KEY
        # As on Ollama, a chat completion's prompt is silently truncated to this length.
        self.max_context_tokens = 128_000
        self._scripts = {"chat": deque(), "embedding": deque()}

    def script_chats(self, *responses):
        """Queue the next chat responses.

        Each is a JSON value, `TextResponse`, `TruncatedResponse`, `RawResponse` or `ModelFailure`, or a
        function from the `ModelCall` to one of these.
        """
        self._scripts["chat"].extend(responses)

    def script_embeddings(self, *responses):
        """Queue the next embedding responses.

        Each is a list of vectors, `RawResponse` or `ModelFailure`, or a function from the `ModelCall` to one.
        """
        self._scripts["embedding"].extend(responses)

    @property
    def chat_calls(self):
        return [call for call in self.calls if call.prompt]

    def create_bedrock_client(self, **config):
        session = boto3.Session("testing", "testing", region_name="us-east-1")
        options = Config(**{"retries": {"total_max_attempts": 1}} | config)
        return session.client("bedrock-runtime", endpoint_url=self.url, config=options)

    def create_application(self):
        app = Flask(__name__)
        app.post("/model/<path:model>/converse")(self._handle_converse)
        app.post("/model/<path:model>/invoke")(self._handle_invoke)
        app.post("/v1/chat/completions")(self._handle_completion)
        app.post("/v1/embeddings")(self._handle_embeddings)
        app.before_request(self._authenticate_request)
        app.register_error_handler(validation.InvalidRequestError, self._reject_request)
        app.register_error_handler(_ResponseOverride, lambda override: override.args[0])
        return app

    def _authenticate_request(self):
        authorization = request.headers.get("Authorization", "")
        if request.path.startswith("/model/"):
            if "/bedrock/aws4_request" not in authorization:
                return _build_error_response(ACCESS_DENIED, "Not signed for Bedrock.")
            return None
        if self.api_key and authorization != f"Bearer {self.api_key}":
            return _build_error_response(ModelFailure(401, ""), f"Incorrect API key: {authorization}")
        return None

    def _reject_request(self, error):
        self.violations.append(str(error))
        return _build_error_response(VALIDATION_FAILED, str(error))

    def _consume_scripted_response(self, call):
        with self._lock:
            self.calls.append(call)
            script = self._scripts["chat" if call.prompt else "embedding"]
            response = self.outage or (script.popleft() if script else None)
        response = response(call) if callable(response) else response
        if isinstance(response, ModelFailure):
            # Real services echo the request in their error messages.
            raise _ResponseOverride(
                _build_error_response(response, f"Cannot process {json.dumps(call.data)[:2000]}")
            )
        if isinstance(response, RawResponse):
            raise _ResponseOverride(response.body)
        return response

    def _consume_chat_response(self, call, schema):
        """Return the response content, and the scripted `TruncatedResponse` or None."""
        response = self._consume_scripted_response(call)
        if response is not None and not isinstance(response, TruncatedResponse):
            return response, None
        default_output = build_default_response(call.prompt, call.data)
        validate(default_output, schema)
        return default_output, response

    def _handle_converse(self, model):
        body = request.get_json()
        validation.check_converse(model, body)
        tool = body["toolConfig"]["tools"][0]["toolSpec"]
        data = json.loads(body["messages"][-1]["content"][0]["text"])
        call = ModelCall("converse", model, body, data, tool["name"], body["system"][0]["text"])
        output, truncation = self._consume_chat_response(call, tool["inputSchema"]["json"])
        if isinstance(output, TextResponse):
            content = [{"text": output.text}]
            stop_reason = "end_turn"
        else:
            tool_use = {"toolUseId": "tooluse_1", "name": tool["name"], "input": output}
            content = [{"text": "<thinking>The tool takes it.</thinking>"}, {"toolUse": tool_use}]
            stop_reason = truncation.bedrock_reason if truncation else "tool_use"
        response = {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": stop_reason,
            "usage": {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2},
            "metrics": {"latencyMs": 1},
        }
        validation.check_shape(response, validation.get_operation_model("Converse").output_shape)
        return response

    def _handle_completion(self):
        body = request.get_json()
        validation.check_completion(body)
        json_schema = body["response_format"]["json_schema"]
        instructions, data = (message["content"] for message in body["messages"])
        call = ModelCall(
            "chat/completions", body["model"], body, json.loads(data), json_schema["name"], instructions
        )
        output, truncation = self._consume_chat_response(call, json_schema["schema"])
        text = output.text if isinstance(output, TextResponse) else json.dumps(output)
        message = {
            "role": "assistant",
            "content": text[: len(text) // 2] if truncation else text,
            "refusal": None,
        }
        choice = {
            "index": 0,
            "message": message,
            "finish_reason": truncation.openai_reason if truncation else "stop",
        }
        envelope = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": body["model"]}
        prompt_tokens = min(len(f"{instructions} {data}".split()), self.max_context_tokens)
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 1, "total_tokens": prompt_tokens + 1}
        return envelope | {"choices": [choice], "usage": usage}

    def _handle_invoke(self, model):
        validation.require_condition(request.is_json, "contentType must be application/json")
        body = request.get_json()
        parameters = {"modelId": model, "body": request.data, "contentType": request.content_type}
        validation.check_shape(parameters, validation.get_operation_model("InvokeModel").input_shape)
        validation.check_titan(model, body)
        vector = compute_word_hash_vector(body["inputText"], body.get("dimensions", 1024))
        length = math.hypot(*vector) if body.get("normalize", True) else 1
        scripted_vectors = self._consume_scripted_response(
            ModelCall("invoke", model, body, [body["inputText"]])
        )
        (vector,) = scripted_vectors or [[value / length for value in vector]]
        return {"embedding": vector, "embeddingsByType": {"float": vector}, "inputTextTokenCount": 1}

    def _handle_embeddings(self):
        body = request.get_json()
        validation.check_embeddings(body)
        scripted_vectors = self._consume_scripted_response(
            ModelCall("embeddings", body["model"], body, body["input"])
        )
        dimensions = body.get("dimensions", NATIVE_DIMENSIONS)
        vectors = scripted_vectors or [compute_word_hash_vector(text, dimensions) for text in body["input"]]
        rows = [
            {"object": "embedding", "index": index, "embedding": vector}
            for index, vector in enumerate(vectors)
        ]
        # Reversed, because the API links a vector to its text only by `index`.
        return {"object": "list", "model": body["model"], "data": rows[::-1]}


class _ResponseOverride(Exception):
    """Aborts a handler. Its argument is the response to send instead."""


def _build_error_response(failure, message):
    if not request.path.startswith("/model/"):
        return {"error": {"message": message, "type": "error", "param": None, "code": None}}, failure.status
    operation_name = "Converse" if request.path.endswith("/converse") else "InvokeModel"
    status_by_code = {
        shape.name: shape.metadata["error"]["httpStatusCode"]
        for shape in validation.get_operation_model(operation_name).error_shapes
    }
    assert status_by_code[failure.bedrock_code] == failure.status
    return {"message": message}, failure.status, {"x-amzn-ErrorType": failure.bedrock_code}


@contextmanager
def run_model_server():
    listener = open_listener(0)
    server = ModelServer(get_listener_url(listener))
    with start_http_server(server.create_application(), listener, max_threads=12):
        yield server
