"""The Bedrock reranker against a loopback double, and the local one with its real model."""

import sys

import pytest
from botocore.session import Session

from memory_promotion.bootstrap.reranker import choose_bedrock_reranker, choose_local_reranker
from memory_promotion.bootstrap.settings import ModelSettings
from memory_promotion.domain.errors import ModelFault, SetupError, Unavailable
from tests.support.models.rerank_server import MODEL_ID, REGION, run_rerank_server
from tests.support.models.servers import ACCESS_DENIED, THROTTLED, VALIDATION_FAILED


@pytest.fixture
def server():
    with run_rerank_server() as server:
        yield server


@pytest.fixture
def bedrock_reranker(server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_AGENT_RUNTIME", server.url)
    monkeypatch.setenv("AWS_DEFAULT_REGION", REGION)
    return choose_bedrock_reranker(ModelSettings(reranker_name=MODEL_ID), Session())


def test_bedrock_scores_follow_passage_order_across_pages(bedrock_reranker, server):
    lengths = range(1, 76)

    scores = bedrock_reranker.score_passages("query", ["x" * length for length in lengths])

    assert scores == [length / 32_000 for length in lengths]
    assert len(server.requests) == 2


def test_bedrock_texts_are_truncated_to_the_api_limit(bedrock_reranker):
    assert bedrock_reranker.score_passages("q" * 40_000, ["x" * 40_000]) == [1]


@pytest.mark.parametrize(
    ("failure", "expected_error"),
    [(THROTTLED, Unavailable), (ACCESS_DENIED, Unavailable), (VALIDATION_FAILED, ModelFault)],
)
def test_bedrock_failure_is_not_retried_and_quotes_no_text(bedrock_reranker, server, failure, expected_error):
    server.failure = failure

    with pytest.raises(expected_error) as raised:
        bedrock_reranker.score_passages("shellfish", ["shellfish"])

    assert "shellfish" not in str(raised.value)
    assert len(server.requests) == 1


@pytest.mark.parametrize("indices", [[], [0], [0, 0], [0, 2], [0, 1, 1]], ids=str)
def test_bedrock_results_must_cover_each_passage_once(bedrock_reranker, server, indices):
    server.scripted_results = [{"index": index, "relevanceScore": 0.5} for index in indices]

    with pytest.raises(ModelFault, match="each of 2 sources"):
        bedrock_reranker.score_passages("query", ["first", "second"])


def test_reranker_is_disabled_by_default():
    assert choose_local_reranker(ModelSettings()) is None
    assert choose_bedrock_reranker(ModelSettings(), Session()) is None


def test_local_runtime_rejects_a_bedrock_model():
    with pytest.raises(SetupError, match="cannot call Bedrock"):
        choose_local_reranker(ModelSettings(reranker_name=MODEL_ID))


def test_missing_dependency_error_names_the_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "memory_promotion.adapters.local_models.onnx_reranker", raising=False)
    monkeypatch.setitem(sys.modules, "safetensors.numpy", None)

    with pytest.raises(SetupError, match="rerank extra"):
        choose_local_reranker(ModelSettings(reranker_name="local"))


def test_local_reranker_approximates_unquantized_scores_and_truncates_long_input():
    reranker = choose_local_reranker(ModelSettings(reranker_name="local"))
    passages = [
        "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometers.",
        "Berlin is well known for its museums.",
    ]

    scores = reranker.score_passages("How many people live in Berlin?", passages)

    assert scores == pytest.approx([8.607, -4.320], abs=0.4)
    assert len(reranker.score_passages("東京 " * 2_000, ["ferry " * 2_000])) == 1
