"""Tests that a search through the vector index returns the same results as an exact scan."""

import random
from math import inf

import pytest

from memory_promotion.repositories.search.queries import build_search_arguments
from memory_promotion.schemas.search import SearchRequest
from memory_promotion.services.search.queries import prepare_query
from memory_promotion.services.search.vector_index import populate_vector_index
from tests.support.api.tenant import make_episode, make_fact
from tests.support.databases import call_routine
from tests.support.faults import inject_failure
from tests.support.in_process import open_in_process_service

VOCABULARY = [f"{onset}{vowel}{coda}o" for onset in "bdgklmnprt" for vowel in "aeiou" for coda in "bdgk"]
RANDOM = random.Random(0)
QUERIES = [" ".join(RANDOM.sample(VOCABULARY, 3)) for _ in range(12)]
QUESTION_TEXT = "Which city hosts the zeppelin museum?"
ANSWER_TEXT = "Friedrichshafen, I believe."
SEARCH_OPTIONS = {
    "plain": {},
    "a rare class": {"classes": ["Semantic"]},
    "a filter": {"filter": {"shelf": 3}},
    "a hundred": {"limit": 100},
}


def generate_sentences(sentence_count, vocabulary=VOCABULARY):
    return [" ".join(RANDOM.sample(vocabulary, 8)) for _ in range(sentence_count)]


def run_all_queries(service):
    return {
        option_name: [service.search_texts(query, **fields) for query in QUERIES]
        for option_name, fields in SEARCH_OPTIONS.items()
    }


@pytest.fixture(scope="module")
def indexed_service(runtime):
    """A service with two indexed tenants and a small one, and Ada's search results before indexing."""
    with open_in_process_service(runtime) as service:
        for run_index in range(15):
            texts = generate_sentences(100)
            texts[50:52] = (QUESTION_TEXT, ANSWER_TEXT) if run_index == 7 else texts[50:52]
            service.add_observations(
                [make_episode(text, metadata={"shelf": index % 50}) for index, text in enumerate(texts)]
            )
        service.add_observations([make_fact(text) for text in generate_sentences(12)])
        service.add_observations([make_episode(text) for text in generate_sentences(600)], "neighbour")
        service.add_observations([make_episode(text) for text in generate_sentences(15)], "small")
        exact_results = run_all_queries(service)
        assert populate_vector_index(service.jobs_database, inf, exact_scan_limit=500) == 1_500 + 12 + 600
        yield service, exact_results


def test_vector_index_recall_is_at_least_98_percent_of_exact_scan(indexed_service):
    service, exact_results = indexed_service

    for option_name, indexed_results in run_all_queries(service).items():
        match_count = sum(
            len({*actual} & {*expected})
            for actual, expected in zip(indexed_results, exact_results[option_name], strict=True)
        )
        assert match_count / sum(map(len, exact_results[option_name])) >= 0.98, option_name


def test_small_owner_is_not_indexed_and_second_pass_adds_nothing(indexed_service):
    service, _ = indexed_service

    assert set(service.execute_sql("SELECT in_graph FROM memory.documents", "small")) == {False}
    assert populate_vector_index(service.jobs_database, inf, exact_scan_limit=500) == 0


def test_indexed_answer_is_found_through_preceding_question(indexed_service):
    service, _ = indexed_service

    assert service.search_texts("the zeppelin museum " + QUERIES[0], limit=2) == [QUESTION_TEXT, ANSWER_TEXT]


def test_few_provisional_memories_are_found_among_many_promoted_ones(indexed_service):
    service, _ = indexed_service
    query = prepare_query(service.ports, SearchRequest(query=QUERIES[0]))
    arguments = build_search_arguments(query) | {"provisional": True}
    access = service.make_principal().get_caller_access("ada")

    rows = call_routine(service.ports.database, "search_memories", access, **arguments)

    assert len(rows) == 10


def test_keyword_search_finds_indexed_memories_during_embedder_outage(indexed_service):
    service, _ = indexed_service

    with inject_failure(service.ports.embedder, "embed"):
        assert service.search_texts("zeppelin", limit=2) == [QUESTION_TEXT, ANSWER_TEXT]


def test_search_immediately_includes_new_memory_and_excludes_superseded_one(indexed_service):
    service, _ = indexed_service
    (old_memory,) = service.add_observations([make_episode("The kiosk opens at nine.")], "neighbour")
    assert service.search_texts("kiosk", tenant="neighbour")[0] == "The kiosk opens at nine."
    assert populate_vector_index(service.jobs_database, inf, exact_scan_limit=500) == 1

    service.add_observations(
        [make_episode("The kiosk opens at ten.", supersedes=str(old_memory.memory_id))], "neighbour"
    )

    assert [text for text in service.search_texts("kiosk", tenant="neighbour") if "kiosk" in text] == [
        "The kiosk opens at ten."
    ]


def test_small_tenant_gets_full_results_despite_other_tenants_nearer_vectors(runtime):
    near_vocabulary = VOCABULARY[:30]
    far_vocabulary = VOCABULARY[30:]
    with open_in_process_service(runtime) as service:
        query = " ".join(near_vocabulary[:5])
        service.add_observations(
            [make_episode(text) for text in generate_sentences(1_500, near_vocabulary)], "crowd"
        )
        service.add_observations([make_episode(text) for text in generate_sentences(15, far_vocabulary)])
        exact_results = service.search_texts(query)

        assert len(exact_results) == 10
        # The first limit indexes only the large tenant. The second indexes the small tenant too.
        for exact_scan_limit in (1_000, 1):
            assert populate_vector_index(service.jobs_database, inf, exact_scan_limit)
            assert service.search_texts(query) == exact_results
