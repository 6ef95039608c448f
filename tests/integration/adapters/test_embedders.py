"""The contract of the embedder port, and the behaviour specific to each adapter."""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest

from memory_promotion.adapters.local_models.onnx_embedder import OnnxEmbedder
from memory_promotion.adapters.models.openai import OpenAiEmbedder
from memory_promotion.adapters.models.titan import TitanEmbedder
from memory_promotion.domain.errors import ModelFault, SetupError, Unavailable
from tests.support.models.servers import (
    ACCESS_DENIED,
    API_KEY,
    THROTTLED,
    TITAN_MODEL_ID,
    UNAVAILABLE,
    RawResponse,
    run_model_server,
)

HOSTED_EMBEDDER_FACTORIES = {
    "titan": lambda model_server: TitanEmbedder(model_server.create_bedrock_client(), TITAN_MODEL_ID, 256),
    "openai": lambda model_server: OpenAiEmbedder(
        model_server.openai_url, "text-embedding-3-small", 256, API_KEY
    ),
}
EMBEDDER_FACTORIES = {"onnx": lambda model_server: OnnxEmbedder(), **HOSTED_EMBEDDER_FACTORIES}

TEXTS = [
    "The deploy failed because a migration held a lock. " * 12,
    "tea",
    "Priya prefers answers in French.",
    "請求サービスは PostgreSQL を使う",
    "Rotate the signing key every ninety days, and tell the on-call engineer first.",
    "PR-892 🚀",
    "Invoices go out on the first of the month.",
]


@pytest.fixture(scope="module")
def shared_model_server():
    with run_model_server() as server:
        yield server


@pytest.fixture
def model_server(shared_model_server):
    shared_model_server.reset_state()
    yield shared_model_server
    shared_model_server.reset_state()


@pytest.fixture(scope="module", params=EMBEDDER_FACTORIES)
def embedder(request: pytest.FixtureRequest, shared_model_server):
    return EMBEDDER_FACTORIES[request.param](shared_model_server)


def test_empty_input_returns_no_vectors(embedder) -> None:
    assert embedder.embed([]) == []


@pytest.mark.parametrize("text", ["tea", "", " \n", "記憶 🚀", "word " * 20_000], ids=lambda text: text[:8])
def test_embedding_is_unit_vector_with_declared_dimensions(embedder, text: str) -> None:
    (vector,) = embedder.embed([text])
    assert [type(value) for value in vector] == [float] * embedder.dimensions
    assert np.linalg.norm(vector) == pytest.approx(1, abs=1e-5)


def test_vectors_keep_input_order_and_are_independent_of_batch(embedder) -> None:
    unbatched_vectors = [embedder.embed([text])[0] for text in TEXTS]
    np.testing.assert_allclose(embedder.embed(TEXTS * 3), unbatched_vectors * 3, atol=1e-5)


def test_concurrent_calls_return_the_same_vectors(embedder) -> None:
    with ThreadPoolExecutor(16) as pool:
        vectors = list(pool.map(lambda text: embedder.embed([text])[0], TEXTS * 8))
    np.testing.assert_allclose(vectors, embedder.embed(TEXTS) * 8, atol=1e-5)


def test_query_is_nearest_to_text_with_shared_terms(embedder) -> None:
    query, *candidates = embedder.embed(["rotate the signing key", *TEXTS])
    assert TEXTS[np.argmax(np.dot(candidates, query))].startswith("Rotate the signing key")


@pytest.mark.parametrize("provider", HOSTED_EMBEDDER_FACTORIES)
class TestHosted:
    @pytest.fixture
    def hosted_embedder(self, model_server, provider):
        return HOSTED_EMBEDDER_FACTORIES[provider](model_server)

    def test_maximum_length_texts_are_sent_untruncated_and_keep_order(
        self, hosted_embedder, model_server
    ) -> None:
        texts = [f"w{index} ".ljust(8_000, "-") for index in range(70)]
        vectors = hosted_embedder.embed(texts)
        assert sorted(text for call in model_server.calls for text in call.data) == sorted(texts)
        assert vectors == [hosted_embedder.embed([text.rstrip("-")])[0] for text in texts]

    def test_oversized_text_is_truncated_at_character_boundary(self, hosted_embedder, model_server) -> None:
        hosted_embedder.embed(["記" * 3_000])
        assert model_server.calls[0].data == ["記" * 2_666]

    @pytest.mark.parametrize(
        ("vector", "expected_message"),
        [([1.0] * 512, "512 dimensions, but 256"), ([0.0] * 256, "zero"), ([np.nan] * 256, "finite")],
    )
    def test_invalid_vector_raises_model_fault(
        self, hosted_embedder, model_server, vector, expected_message
    ) -> None:
        model_server.script_embeddings([vector])
        with pytest.raises(ModelFault, match=expected_message):
            hosted_embedder.embed(["tea"])

    @pytest.mark.parametrize("failure", [THROTTLED, UNAVAILABLE, ACCESS_DENIED])
    def test_one_failed_call_in_batch_raises_unavailable(
        self, hosted_embedder, model_server, failure
    ) -> None:
        model_server.script_embeddings(None, failure)
        with pytest.raises(Unavailable) as raised:
            hosted_embedder.embed(["oolong"] * 40)
        assert "oolong" not in str(raised.value)


class TestTitan:
    def test_unsupported_dimensions_raise_setup_error(self, model_server) -> None:
        with pytest.raises(SetupError, match="not 384"):
            TitanEmbedder(model_server.create_bedrock_client(), TITAN_MODEL_ID, 384)

    def test_response_without_embedding_raises_model_fault(self, model_server) -> None:
        model_server.script_embeddings(RawResponse('{"results": []}'))
        with pytest.raises(ModelFault, match="no embedding"):
            HOSTED_EMBEDDER_FACTORIES["titan"](model_server).embed(["tea"])


class TestOpenAi:
    def test_self_hosted_model_needs_no_api_key_or_dimensions_parameter(self, model_server) -> None:
        model_server.api_key = None
        (vector,) = OpenAiEmbedder(f"{model_server.openai_url}/", "all-minilm", 384, None).embed(["tea"])
        assert len(vector) == 384

    def test_missing_vector_raises_model_fault(self, model_server) -> None:
        model_server.script_embeddings([[1.0] * 256])
        with pytest.raises(ModelFault, match="one vector for each text"):
            HOSTED_EMBEDDER_FACTORIES["openai"](model_server).embed(["tea", "coffee"])


class TestOnnx:
    @pytest.fixture(scope="class")
    @classmethod
    def onnx_embedder(cls) -> OnnxEmbedder:
        return OnnxEmbedder()

    @pytest.fixture
    def hub_requests(self, monkeypatch: pytest.MonkeyPatch) -> Iterator[list[str]]:
        """The paths that subprocesses request from HF_ENDPOINT, a loopback server that returns 404."""
        requests: list[str] = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                requests.append(self.path)
                self.send_error(404)

            do_HEAD = do_GET  # noqa: N815

        with HTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
            yield requests
            server.shutdown()

    def load_in_subprocess(self, **environment_variables: str) -> subprocess.CompletedProcess[str]:
        script = f"from {OnnxEmbedder.__module__} import OnnxEmbedder; OnnxEmbedder()"
        command = [sys.executable, "-c", script]
        return subprocess.run(command, env=os.environ | environment_variables, capture_output=True, text=True)

    def test_question_is_nearest_to_its_answer(self, onnx_embedder: OnnxEmbedder) -> None:
        question, *candidates = onnx_embedder.embed(["When are customers billed?", *TEXTS])
        assert TEXTS[np.argmax(np.dot(candidates, question))].startswith("Invoices go out")

    def test_input_is_truncated_at_256_tokens_including_special_tokens(
        self, onnx_embedder: OnnxEmbedder
    ) -> None:
        def is_last_word_embedded(word_count: int) -> bool:
            cat_vector, dog_vector = onnx_embedder.embed(
                ["word " * (word_count - 1) + last_word for last_word in ("cat", "dog")]
            )
            return not np.allclose(cat_vector, dog_vector, atol=1e-6)

        assert is_last_word_embedded(254)
        assert not is_last_word_embedded(255)

    def test_cached_model_loads_without_hub_requests(
        self, onnx_embedder: OnnxEmbedder, hub_requests: list[str]
    ) -> None:
        assert self.load_in_subprocess().returncode == 0
        assert hub_requests == []

    def test_failed_download_raises_setup_error(self, hub_requests: list[str], tmp_path: Path) -> None:
        result = self.load_in_subprocess(HF_HUB_CACHE=str(tmp_path))
        assert "SetupError: Could not download" in result.stderr

    def test_download_accepts_etag_timeout_above_epoll_limit(
        self, hub_requests: list[str], tmp_path: Path
    ) -> None:
        result = self.load_in_subprocess(HF_HUB_CACHE=str(tmp_path), HF_HUB_ETAG_TIMEOUT="1500000000")
        assert "OverflowError" not in result.stderr
        assert hub_requests
