"""Tests that semantic search matches any segment of a long memory."""

from math import inf

import pytest

from memory_promotion.services.search.index_job import run_index_job
from memory_promotion.services.search.vector_index import populate_vector_index
from tests.support.api.conversations import DISTRACTORS, get_prompt_text
from tests.support.api.tenant import assert_success, make_episode, make_fact
from tests.support.faults import inject_failure
from tests.support.in_process import WordEmbedder, open_in_process_service

STATEMENT = "My dog is a beagle."
QUERY = "What pet do I own?"


def make_notes(sentence_count, statement_index):
    sentences = [f"Week {index}: {DISTRACTORS[index * 5 % 32]}" for index in range(sentence_count)]
    sentences.insert(statement_index, STATEMENT)
    return " ".join(sentences)


class TruncatingEmbedder(WordEmbedder):
    """Embeds only the first 256 bytes: the worst case of a 256-token limit, at one byte per token."""

    def embed(self, texts):
        return super().embed([text.encode()[:256].decode(errors="ignore") for text in texts])


def get_similarity(service):
    return service.search_memories("beagle dog", explain=True)[0].explanation.similarity


@pytest.fixture
def service(runtime, adapter):
    with open_in_process_service(runtime, adapter, TruncatingEmbedder()) as service:
        yield service


@pytest.mark.one_adapter
@pytest.mark.parametrize(("sentence_count", "statement_index"), [(7, 7), (16, 16), (75, 40)])
def test_statement_anywhere_in_long_notes_is_served(tenant, sentence_count, statement_index):
    notes = make_notes(sentence_count, statement_index)
    tenant.make_user("ada").post_observations([make_fact(notes), *map(make_fact, DISTRACTORS[:3])])

    assert tenant.make_user("ada").search_texts(QUERY, minScore=0.3)[0] == notes
    assert STATEMENT in get_prompt_text(tenant, QUERY, tokenBudget=8_000)
    assert (
        assert_success(tenant.reviewer.post("/find", query="Which breed of puppy?"))["items"][0]["text"]
        == notes
    )


def test_backfill_and_reindex_embed_segments_of_stored_memories(service):
    service.add_observations([make_fact(make_notes(16, 16))])
    expected_similarity = get_similarity(service)
    service.execute_sql("UPDATE memory.documents SET segment_embeddings = NULL")
    assert get_similarity(service) < expected_similarity - 0.1

    run_index_job({}, service.jobs_database, lambda _: service.ports)

    assert get_similarity(service) == expected_similarity
    with inject_failure(service.ports.embedder, "embed") as embed:
        run_index_job({}, service.jobs_database, lambda _: service.ports)
    assert not embed.called

    service = service.replace_embedder(TruncatingEmbedder("second", 512))
    service.run_migrations(allow_space_change=True)
    run_index_job({"startReindex": True}, service.jobs_database, lambda _: service.ports)
    assert get_similarity(service) == pytest.approx(expected_similarity, abs=0.1)


@pytest.mark.one_adapter
def test_write_succeeds_if_its_segments_cannot_be_embedded(service):
    notes = make_notes(16, 16)
    embedder = service.ports.embedder
    with inject_failure(embedder, "embed") as embed:
        embed.side_effect = [TruncatingEmbedder().embed([notes]), embed.side_effect]
        (result,) = service.add_observations([make_episode(notes)])
    assert result.outcome == "promoted"
    similarity_without_segments = get_similarity(service)

    run_index_job({}, service.jobs_database, lambda _: service.ports)

    assert get_similarity(service) > similarity_without_segments + 0.1


@pytest.mark.one_adapter
def test_vector_index_candidates_include_memory_with_nearest_segment(service):
    (result,) = service.add_observations([make_episode(make_notes(16, 16))])
    service.add_observations([make_episode(text) for text in DISTRACTORS])
    service.add_observations([make_episode(make_notes(16, 16).replace(STATEMENT, ""))])
    populate_vector_index(service.jobs_database, inf, exact_scan_limit=1)
    (vector,) = service.ports.embedder.embed([STATEMENT])

    assert service.execute_sql(
        "SELECT d.memory_id FROM memory.documents d WHERE d.document_id = ANY ("
        f"memory.find_nearest_by_segment(ARRAY[d.owner], '{vector}', NULL, '{{scope}}', 1))"
    ) == [result.memory_id]
