"""Tests `POST /context` and `POST /search` with a reranker."""

from dataclasses import dataclass, field, replace
from unittest.mock import Mock

import pytest

from memory_promotion.domain.errors import ModelFault, Unavailable
from tests.support.api.stored_excerpts import make_assistant_message, search_excerpt_texts
from tests.support.api.tenant import assert_success, make_user_message

QUERY = "When does the ferry leave?"
TEXTS = [
    "The ferry leaves at noon.",
    "The ferry leaves from Bergen.",
    "The ferry carries forty cars.",
    "The harbour sells boat tickets.",
]


@dataclass
class StubReranker:
    """Scores the passages of `preferred_texts` in that order, above all others."""

    preferred_texts: list[str] = field(default_factory=list)
    error: Exception | None = None
    calls: list[tuple[str, list[str]]] = field(default_factory=list)

    def score_passages(self, query, passages):
        self.calls.append((query, passages))
        if self.error:
            raise self.error
        scores = {f"user: {text}": -index for index, text in enumerate(self.preferred_texts)}
        return [scores.get(passage, -100) for passage in passages]


@pytest.fixture
def ada(tenant):
    caller = tenant.make_user("ada")
    caller.process_run([make_user_message(text) for text in TEXTS])
    return caller


@pytest.fixture
def install_reranker(runtime):
    original_ports = runtime.service.ports

    def replace_reranker(reranker, **overrides):
        # `object.__setattr__` is needed because the service is a frozen dataclass.
        object.__setattr__(runtime.service, "ports", replace(original_ports, reranker=reranker, **overrides))
        return reranker

    yield replace_reranker
    object.__setattr__(runtime.service, "ports", original_ports)


def search_top_two_texts(caller):
    return [hit["text"] for hit in assert_success(caller.post("/search", query=QUERY, limit=2))["excerpts"]]


def get_recalled_markup(caller, query=QUERY, **fields):
    return assert_success(caller.post("/context", query=query, profileWords=0, **fields))["recalled"]


def test_reranker_raises_excerpt_ranked_below_limit(ada, install_reranker):
    baseline_hits = assert_success(ada.post("/search", query=QUERY))["excerpts"]
    first_text, second_text, *other_texts = [hit["text"] for hit in baseline_hits]
    assert first_text in get_recalled_markup(ada, excerptWords=5)

    install_reranker(StubReranker([second_text, *other_texts, first_text]))

    [hit] = assert_success(ada.post("/search", query=QUERY, limit=1))["excerpts"]
    assert hit["text"] == second_text
    assert hit["score"] == pytest.approx(baseline_hits[1]["score"], abs=1e-4)
    recalled = get_recalled_markup(ada, excerptWords=5)
    assert second_text in recalled
    assert first_text not in recalled


@pytest.mark.one_adapter
@pytest.mark.parametrize("error", [Unavailable("Timeout."), ModelFault("No scores.")], ids=repr)
def test_reranker_failure_is_logged_and_original_order_is_served(ada, install_reranker, error):
    expected_texts = search_top_two_texts(ada)
    expected_recalled = get_recalled_markup(ada)
    telemetry = Mock()

    install_reranker(StubReranker(error=error), telemetry=telemetry)

    assert search_top_two_texts(ada) == expected_texts
    assert get_recalled_markup(ada) == expected_recalled
    assert [call.args for call in telemetry.log_error.call_args_list] == [("reranking excerpts", error)] * 2


@pytest.mark.one_adapter
def test_reranker_receives_redacted_query_focus_and_answer_with_its_question(ada, install_reranker):
    ada.process_run(
        [make_assistant_message("Which ferry deck do you prefer?"), make_user_message("The upper one.")]
    )
    password = "x7Kq9mZp2Lw4"
    reranker = install_reranker(StubReranker())

    search_excerpt_texts(ada, "Filler text goes here. " * 40 + f"Which ferry has password={password} set?")

    [(query, passages)] = reranker.calls
    assert query.startswith("Which ferry")
    assert password not in query
    assert "assistant: Which ferry deck do you prefer? user: The upper one." in passages


@pytest.mark.one_adapter
def test_small_talk_does_not_call_reranker(ada, install_reranker):
    reranker = install_reranker(StubReranker())

    get_recalled_markup(ada, "Thanks!")

    assert reranker.calls == []
