"""Tests the reindex job: embedder changes, search document repair, resumption and concurrent writes."""

from concurrent.futures import ThreadPoolExecutor
from math import inf
from unittest.mock import patch

import pytest

from memory_promotion.domain.errors import SetupError, Unavailable
from memory_promotion.domain.events import ArtifactStored, EvidenceCheckRequested
from memory_promotion.repositories.search.reindex import ReindexProgress, ReindexRepository
from memory_promotion.schemas.evidence import SourceRequest
from memory_promotion.schemas.privacy import ErasureRequest
from memory_promotion.schemas.review import PromoteRequest
from memory_promotion.schemas.tenants import ConsentRequest
from memory_promotion.services.evidence import checks, source_indexing, sources
from memory_promotion.services.privacy import erasure_requests
from memory_promotion.services.review import decisions
from memory_promotion.services.search import reindex as search_reindex
from memory_promotion.services.search.reindex import ReindexJob
from memory_promotion.services.search.vector_index import populate_vector_index
from memory_promotion.services.tenants import consent as services_consent
from tests.support.api.tenant import make_episode, make_fact
from tests.support.faults import inject_failure
from tests.support.in_process import WordEmbedder, open_in_process_service

EPISODES = [
    make_episode("Which day do we deploy?"),
    make_episode("On Fridays."),
    make_episode("Lunch was good."),
]
FACTS = [make_fact("Billing uses Redis.", subject="billing"), make_fact("数据库每周日凌晨备份")]
SOURCE_TEXT = "Billing uses Redis. Search uses Postgres. Mail uses a queue."
PASSAGE_COUNT = 5
PLACEHOLDER_ID = "00000000-0000-4000-8000-000000000000"


@pytest.fixture
def service(runtime, adapter):
    """A service with memories in two tenants and only a source in a third. Each has several pages of rows."""
    with open_in_process_service(runtime, adapter) as service, patch.object(search_reindex, "PAGE_SIZE", 2):
        for tenant_id in ("acme", "globex"):
            service.add_observations(EPISODES + FACTS, tenant_id)
        put_source(service, "initech")
        yield service


def put_source(service, tenant_id):
    source = sources.put_source(
        service.ports, service.make_principal(tenant_id), "notes", SourceRequest(text=SOURCE_TEXT)
    )
    event = ArtifactStored.model_construct(tenant_id=tenant_id, source_id="notes", ref=source.ref)
    source_indexing.index_next_passages(service.ports, event)


def run_reindex(service, timeout_seconds=inf, should_start=True):
    return ReindexJob(service.jobs_database, lambda _: service.ports).resume_job(
        timeout_seconds, should_start
    )


def change_embedder(service, embedder):
    service = service.replace_embedder(embedder)
    service.run_migrations(allow_space_change=True)
    return service


def get_ranking(service, **fields):
    return [
        (hit.text, round(hit.score, 3))
        for hit in service.search_memories("billing deploy day 备份", **fields)
    ]


def promote_memory(service, result, **fields):
    reviewer = service.make_principal().model_copy(update={"subject": "reviewer"})
    decisions.promote_memory(
        service.ports, reviewer, result.memory_id, PromoteRequest(contentHash=result.content_hash, **fields)
    )


def expect_embedder_mismatch():
    return pytest.raises(Unavailable, match=r"embedding model has changed.*memprom reindex")


@pytest.mark.parametrize("embedder", [WordEmbedder("second"), WordEmbedder("first", 512)], ids=repr)
def test_new_embedder_is_rejected_until_reindex_completes(service, embedder):
    populate_vector_index(service.jobs_database, inf, exact_scan_limit=1)
    with pytest.raises(SetupError, match="memprom reindex"):
        service.replace_embedder(embedder).run_migrations()
    assert service.search_texts("Redis", limit=1) == ["Billing uses Redis."]

    new_service = change_embedder(service, embedder)
    for _ in range(3):
        with expect_embedder_mismatch():
            new_service.search_memories("Redis")
        with expect_embedder_mismatch():
            new_service.add_observations([make_fact("Likes tea.")])
        with expect_embedder_mismatch():
            checks.check_evidence_batch(
                new_service.ports,
                EvidenceCheckRequested.model_construct(tenant_id="acme", queue_id=PLACEHOLDER_ID),
            )
        assert not run_reindex(new_service, timeout_seconds=0, should_start=False).done
    progress = run_reindex(new_service, should_start=False)

    assert progress.memories == 10
    assert progress.total == 10
    assert progress.passages == PASSAGE_COUNT
    assert progress.done is True
    for tenant_id in ("acme", "globex"):
        for observation in EPISODES + FACTS:
            hits = new_service.search_memories(observation["text"], tenant_id, explain=True)
            (matching_hit,) = (hit for hit in hits if hit.text == observation["text"])
            assert matching_hit.explanation.similarity == pytest.approx(1, abs=0.01)
    passage_rows = new_service.execute_sql(
        "SELECT jsonb_build_array(text, CAST(embedding AS real[])) FROM memory.passages", "initech"
    )
    assert len(passage_rows) == PASSAGE_COUNT
    for text, vector in passage_rows:
        assert vector == pytest.approx(embedder.embed([text])[0], abs=0.001)
    assert populate_vector_index(new_service.jobs_database, inf, exact_scan_limit=1) == 10
    assert new_service.add_observations([make_fact("Likes tea.")])[0].outcome == "provisional"


def test_process_with_old_embedder_cannot_reindex_search_or_write(service):
    new_service = change_embedder(service, WordEmbedder("second"))
    with expect_embedder_mismatch():
        run_reindex(service)
    run_reindex(new_service)

    with expect_embedder_mismatch():
        service.search_memories("Redis")
    with expect_embedder_mismatch():
        service.add_observations([make_fact("Likes tea.")])
    with expect_embedder_mismatch():
        put_source(service, "acme")


@pytest.mark.one_adapter
def test_allow_new_embedder_permits_one_change_and_its_rollback(service):
    expected_ranking = get_ranking(service)
    new_service = service.replace_embedder(WordEmbedder("second", 4_000))
    ReindexJob(service.jobs_database, lambda _: service.ports).allow_new_embedder()
    assert get_ranking(service) == expected_ranking

    assert new_service.run_migrations() == ["change_space.sql"]
    dimensions_sql = "SELECT atttypmod FROM pg_attribute WHERE atttypid = 'halfvec'::regtype"
    assert set(service.execute_sql(dimensions_sql)) == {4_000}
    assert service.run_migrations() == ["change_space.sql"]
    run_reindex(service, should_start=False)

    assert get_ranking(service) == expected_ranking
    with pytest.raises(SetupError):
        new_service.run_migrations()


@pytest.mark.one_adapter
def test_reindex_supports_maximum_dimensions_with_maximum_text_length(service):
    text = " ".join(f"w{index * 7919 % 100_003}" for index in range(1_100))
    service.add_observations([make_episode(text)])
    new_service = change_embedder(service, WordEmbedder("second", 4_000))
    run_reindex(new_service)

    assert new_service.search_texts(text, limit=1) == [text]


@pytest.mark.parametrize(
    "corruption_sql",
    [
        "SELECT 1",
        "DELETE FROM memory.documents",
        "DELETE FROM memory.postings",
        "UPDATE memory.documents SET text = 'wrong', term_count = 99, place = 0",
    ],
)
@pytest.mark.one_adapter
def test_reindex_rebuilds_search_documents_from_artifacts(service, corruption_sql):
    expected_ranking = get_ranking(service)
    service.execute_sql(corruption_sql)

    assert run_reindex(service).without_artifact == 0
    assert get_ranking(service) == expected_ranking


@pytest.mark.one_adapter
def test_reindex_resumes_from_last_page_after_failure_and_search_stays_available(service):
    expected_ranking = get_ranking(service)
    embedder = service.ports.embedder
    while run_reindex(service, timeout_seconds=0).memories < 7:
        assert len(service.search_texts("Redis")) == 5
    with inject_failure(embedder, "embed"), pytest.raises(Unavailable):
        run_reindex(service)

    with patch.object(embedder, "embed", wraps=embedder.embed) as embed:
        assert run_reindex(service).memories == 10

    assert sum(len(call.args[0]) for call in embed.mock_calls) == 3 + PASSAGE_COUNT
    assert get_ranking(service, tenant="globex") == expected_ranking
    assert run_reindex(service, should_start=False) is None


@pytest.mark.one_adapter
def test_concurrent_workers_count_each_memory_once(service):
    run_reindex(service, timeout_seconds=0)
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: run_reindex(service, should_start=False), range(2)))

    assert [progress.memories for progress in results if progress] == [10]
    assert len(service.search_texts("Redis")) == 5


@pytest.mark.one_adapter
def test_reindex_resumes_from_stored_phase_cursor_and_counts(service):
    repository = ReindexRepository(service.jobs_database, None)
    stored_progress = ReindexProgress(
        total=10,
        memories=10,
        passages=2,
        tenant_id="initech",
        next_part="passages",
        after_passage=("notes", 1),
    )
    repository.advance_reindex(repository.get_or_start_reindex(should_start=True), stored_progress)

    progress = run_reindex(service, timeout_seconds=0, should_start=False)
    assert progress == stored_progress.model_copy(update={"passages": 4, "after_passage": ("notes", 3)})

    progress = run_reindex(service, should_start=False)
    assert progress.memories == 10
    assert progress.total == 10
    assert progress.passages == PASSAGE_COUNT
    assert progress.done is True
    assert progress.next_part == "tenant"


@pytest.mark.one_adapter
def test_missing_artifact_is_counted_and_its_memory_stays_searchable(service):
    expected_ranking = get_ranking(service)
    service.ports.artifacts.delete_objects([service.search_memories("Redis")[0].summary_ref])

    assert run_reindex(service).without_artifact == 1
    assert get_ranking(service) == expected_ranking


@pytest.mark.one_adapter
def test_memory_superseded_during_reindex_stays_superseded(service):
    old_memory = service.search_memories("Redis")[0]
    embed = WordEmbedder().embed

    def supersede_then_embed(texts):
        if old_memory.text in texts and old_memory.text in service.search_texts("Redis", limit=1):
            service.add_observations(
                [make_fact("Billing uses Valkey.", supersedes=str(old_memory.memory_id))]
            )
        return embed(texts)

    with patch.object(service.ports.embedder, "embed", supersede_then_embed):
        run_reindex(service)

    result_texts = service.search_texts("Billing uses")
    assert (result_texts[0], old_memory.text in result_texts) == ("Billing uses Valkey.", False)


@pytest.mark.one_adapter
def test_edit_during_reindex_is_not_overwritten(service):
    (result,) = service.add_observations([make_fact("Deploys are on Monday.", scope="Tenant")])
    embed = WordEmbedder().embed
    pending_edits = ["Deploys are on Tuesday."]

    def edit_then_embed(texts):
        if "Deploys are on Monday." in texts and pending_edits:
            promote_memory(service, result, text=pending_edits.pop())
        return embed(texts)

    with patch.object(service.ports.embedder, "embed", edit_then_embed):
        run_reindex(service)

    assert service.search_texts("Deploys are on", limit=1) == ["Deploys are on Tuesday."]


@pytest.mark.one_adapter
def test_memory_hidden_by_pending_erasure_is_reindexed_and_stays_hidden(service):
    erasure_requests.request_erasure(service.ports, service.make_principal(), ErasureRequest(userId="ada"))
    new_service = change_embedder(service, WordEmbedder("second"))

    assert run_reindex(new_service).memories == 10
    assert new_service.search_texts("Redis") == []


@pytest.mark.one_adapter
def test_shared_memory_stays_shared_after_reindex(service):
    for tenant_id in ("acme", "globex"):
        consent = ConsentRequest(kind="shared-memory", granted=True)
        services_consent.put_consent(service.ports, service.make_principal(tenant_id), consent)
    promote_memory(service, *service.add_observations([make_fact("Retries need jitter.", scope="Shared")]))
    new_service = change_embedder(service, WordEmbedder("second"))
    run_reindex(new_service)

    (hit,) = new_service.search_memories("Retries need jitter.", "globex", limit=1, explain=True)
    assert (hit.explanation.similarity, hit.explanation.keywords > 0.9) == (pytest.approx(1, abs=0.01), True)
