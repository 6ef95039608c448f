"""Bedrock's Rerank operation on a loopback port. It enforces botocore's shapes, limits and patterns."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from botocore.session import Session
from flask import Flask, request
from flask.typing import ResponseReturnValue

from memory_promotion.local.http_server import get_listener_url, open_listener, start_http_server
from tests.support.models import validation
from tests.support.models.servers import ACCESS_DENIED, VALIDATION_FAILED, ModelFailure

MODEL_ID = "amazon.rerank-v1:0"
REGION = "us-west-2"
PAGE_SIZE = 50


@dataclass
class RerankServer:
    """A Rerank double whose `relevanceScore` is proportional to the length of the document's text."""

    url: str
    requests: list[dict[str, Any]] = field(default_factory=list)
    failure: ModelFailure | None = None
    # Replaces the computed results, without validation.
    scripted_results: list[dict[str, Any]] | None = None

    def __post_init__(self) -> None:
        self._operation = Session().get_service_model("bedrock-agent-runtime").operation_model("Rerank")

    def handle_rerank(self) -> ResponseReturnValue:
        body = request.get_json()
        self.requests.append(body)
        if f"/{REGION}/bedrock/aws4_request" not in request.headers.get("Authorization", ""):
            return _build_error_response(ACCESS_DENIED, "The request is not signed for Bedrock.")
        if self.failure:
            return _build_error_response(self.failure, f"Cannot process {body}")
        if self.scripted_results is not None:
            return {"results": self.scripted_results}
        try:
            return self._build_response(body)
        except validation.InvalidRequestError as error:
            return _build_error_response(VALIDATION_FAILED, str(error))

    def _build_response(self, body: dict[str, Any]) -> dict[str, Any]:
        validation.check_shape(body, self._operation.input_shape)
        configuration = body["rerankingConfiguration"]["bedrockRerankingConfiguration"]
        expected_arn = f"arn:aws:bedrock:{REGION}::foundation-model/{MODEL_ID}"
        validation.require_condition(
            configuration["modelConfiguration"]["modelArn"] == expected_arn, "unknown modelArn"
        )
        texts = [source["inlineDocumentSource"]["textDocument"]["text"] for source in body["sources"]]
        result_count = configuration["numberOfResults"]
        validation.require_condition(
            result_count <= len(texts), "numberOfResults exceeds the number of sources"
        )
        results = [{"index": index, "relevanceScore": len(text) / 32_000} for index, text in enumerate(texts)]
        results = sorted(results, key=lambda result: -result["relevanceScore"])[:result_count]
        offset = int(body.get("nextToken", 0))
        response: dict[str, Any] = {"results": results[offset : offset + PAGE_SIZE]}
        if offset + PAGE_SIZE < result_count:
            response["nextToken"] = str(offset + PAGE_SIZE)
        validation.check_shape(response, self._operation.output_shape)
        return response


def _build_error_response(failure: ModelFailure, message: str) -> ResponseReturnValue:
    return {"message": message}, failure.status, {"x-amzn-ErrorType": failure.bedrock_code}


@contextmanager
def run_rerank_server() -> Iterator[RerankServer]:
    listener = open_listener(0)
    server = RerankServer(get_listener_url(listener))
    application = Flask(__name__)
    application.post("/rerank")(server.handle_rerank)
    with start_http_server(application, listener, max_threads=2):
        yield server
