"""Tests that a reindex creates excerpts from stored traces and rebuilds existing excerpts' documents."""

from math import inf
from unittest.mock import patch
from uuid import NIL

import pytest

from memory_promotion.domain.errors import StaleTrace, Unavailable
from memory_promotion.domain.events import RunCompleted
from memory_promotion.domain.parsing import parse_model
from memory_promotion.domain.settings import SettingsRequest
from memory_promotion.schemas.privacy import ForgetMemoriesRequest
from memory_promotion.schemas.review import ReasonRequest
from memory_promotion.schemas.runs import RunRequest
from memory_promotion.services.excerpts import reindex as excerpt_reindex
from memory_promotion.services.excerpts.forgetting import forget_memories
from memory_promotion.services.review import decisions
from memory_promotion.services.runs import extraction, ingestion
from memory_promotion.services.search import reindex
from memory_promotion.services.search.reindex import ReindexJob
from memory_promotion.services.tenants import settings as tenants_settings
from tests.support.databases import call_routine
from tests.support.in_process import WordEmbedder, open_in_process_service

one_adapter = pytest.mark.one_adapter
CONVERSATION = [
    "I like green tea.",
    "Do you have any allergies?",
    "Yes, shellfish.",
    "That rules out the bisque.",
    "I keep bees on the roof.",
    "Bees need water nearby.",
    "My bees are calm.",
    "Calm colonies are easy to inspect.",
    "Actually, I no longer keep bees on the roof.",
]


@pytest.fixture
def service(runtime, adapter):
    with open_in_process_service(runtime, adapter) as service, patch.object(reindex, "PAGE_SIZE", 2):
        yield service


def process_run(service, run_id, *texts, **fields):
    messages = [
        {"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)
    ]
    request = parse_model(RunRequest, {"runId": run_id, "userId": "ada", "messages": messages} | fields)
    ingestion.submit_run(service.ports, service.make_principal(), request)
    trace_ref = service.execute_sql("SELECT trace_ref FROM memory.traces ORDER BY received_at")[-1]
    event = RunCompleted.model_construct(tenant_id="acme", run_id=run_id, trace_ref=trace_ref)
    extraction.gate_run(service.ports, event)


def put_settings(service, **settings):
    tenants_settings.put_settings(
        service.ports, service.make_principal(), parse_model(SettingsRequest, settings)
    )


def run_reindex(service, timeout_seconds=inf):
    return ReindexJob(service.jobs_database, lambda _: service.ports).resume_job(
        timeout_seconds, should_start=True
    )


def change_embedder(service, name):
    service = service.replace_embedder(WordEmbedder(name))
    service.run_migrations(allow_space_change=True)
    return service


def list_excerpt_texts(service):
    return service.execute_sql(
        "SELECT text FROM memory.documents WHERE excerpt_id IS NOT NULL ORDER BY document_id"
    )


def dump_search_documents(service):
    return service.execute_sql(
        """SELECT jsonb_build_array(
               e.excerpt_id, d.text, d.term_count, d.profile_weight, d.constraint_score,
               e.correction_threshold, CAST(d.embedding AS text),
               (SELECT jsonb_object_agg(p.term, p.frequency) FROM memory.postings p
                WHERE p.document_id = d.document_id))
           FROM memory.excerpts e JOIN memory.documents d USING (excerpt_id) ORDER BY d.place"""
    )


def apply_action(service, action, keyword):
    [memory_id] = service.execute_sql(
        "SELECT memory_id FROM memory.documents"
        f" WHERE memory_class = 'Semantic' AND strpos(text, '{keyword}') > 0"
    )
    getattr(decisions, f"{action}_memory")(
        service.ports, service.make_principal(), memory_id, ReasonRequest(reason="Wrong.")
    )


def test_embedder_change_rebuilds_excerpts_of_deleted_traces(service):
    process_run(service, "chat", *CONVERSATION)
    expected_rows = dump_search_documents(service)
    service.execute_sql("DELETE FROM memory.traces")

    second_service = change_embedder(service, "second")
    progress = run_reindex(second_service)
    assert (progress.excerpts, progress.new_excerpts) == (len(CONVERSATION), 0)
    assert not {row[6] for row in dump_search_documents(second_service)} & {
        None,
        *(row[6] for row in expected_rows),
    }

    service.execute_sql("UPDATE memory.documents SET constraint_score = 0.5")
    service.execute_sql(
        "UPDATE memory.excerpts SET correction_threshold = 9 WHERE correction_threshold IS NOT NULL"
    )
    run_reindex(change_embedder(second_service, "first"))
    assert dump_search_documents(service) == expected_rows
    assert any(row[5] is not None for row in expected_rows)


@pytest.mark.parametrize("table", ["postings", "documents"])
@one_adapter
def test_reindex_restores_deleted_documents_and_postings(service, table):
    process_run(service, "chat", *CONVERSATION)
    expected_rows = dump_search_documents(service)
    [posting_count] = service.execute_sql("SELECT count(*) FROM memory.postings")
    service.execute_sql(f"DELETE FROM memory.{table}")

    run_reindex(service)

    assert dump_search_documents(service) == expected_rows
    assert service.execute_sql("SELECT count(*) FROM memory.postings") == [posting_count]


def test_long_trace_is_indexed_in_bounded_steps(service):
    put_settings(service, excerpts=False)
    process_run(service, "chat", *CONVERSATION)
    put_settings(service, excerpts=True)

    counts = [0]
    with patch.object(excerpt_reindex, "MAX_NEW_EXCERPTS_PER_STEP", 4):
        while not (progress := run_reindex(service, timeout_seconds=0)).done:
            counts.append(progress.new_excerpts)

    assert sorted(set(counts)) == [0, 4, 8, 9]
    assert (progress.traces, list_excerpt_texts(service)) == (1, CONVERSATION)


@one_adapter
def test_reindex_skips_closed_runs_disabled_projects_and_withdrawn_excerpts(service):
    process_run(service, "withdrawn", "The kayak is in the shed.")
    forget_memories(
        service.ports, service.make_principal(), ForgetMemoriesRequest(query="kayak", userId="ada")
    )
    put_settings(service, excerpts=False)
    process_run(service, "closed", "The attic is damp.")
    process_run(service, "disabled", "The invoice is overdue.", projectId="billing")
    process_run(service, "open", "The piano needs tuning.")
    assert run_reindex(service).new_excerpts == 0

    service.execute_sql("UPDATE memory.runs SET closed = true WHERE run_id = 'closed'")
    put_settings(service, excerpts=True, projects={"billing": {"excerpts": False}})
    run_reindex(service)

    assert list_excerpt_texts(service) == ["The piano needs tuning."]


@pytest.mark.parametrize(
    ("action", "fields"),
    [("archive", {}), ("revoke", {}), ("revoke", {"projectId": "p", "scope": "Project"})],
)
@one_adapter
def test_excerpt_of_archived_or_revoked_memory_is_not_created(service, action, fields):
    put_settings(service, excerpts=False)
    texts = ["Remember that deploys happen on Fridays.", "Fridays it is.", "The lobby is being painted."]
    process_run(service, "chat", *texts, **fields)
    apply_action(service, action, "Fridays")
    put_settings(service, excerpts=True)

    run_reindex(service)

    assert list_excerpt_texts(service) == ["The lobby is being painted."]


@one_adapter
def test_excerpt_that_repeats_revoked_memory_is_not_created(service):
    put_settings(service, excerpts=False)
    process_run(service, "first", "I live in Lisbon.")
    apply_action(service, "revoke", "Lisbon")
    process_run(service, "second", "I live in Lisbon.")
    put_settings(service, excerpts=True)

    assert (run_reindex(service).traces, list_excerpt_texts(service)) == (2, [])


@one_adapter
def test_unreadable_traces_are_counted_and_do_not_block_reindex(service):
    put_settings(service, excerpts=False)
    for run_id in ("missing", "damaged", "intact"):
        process_run(service, run_id, f"This trace is {run_id}.")
    put_settings(service, excerpts=True)
    missing_ref, damaged_ref, _ = service.execute_sql(
        "SELECT trace_ref FROM memory.traces ORDER BY received_at"
    )
    service.ports.artifacts.delete_objects([missing_ref])
    service.ports.artifacts.put_objects({damaged_ref: b'{"runId":'})

    progress = run_reindex(service)

    assert (progress.done, progress.unreadable_traces) == (True, 2)
    assert list_excerpt_texts(service) == ["This trace is intact."]


@one_adapter
def test_stale_trace_is_indexed_again(service):
    put_settings(service, excerpts=False)
    process_run(service, "chat", "The piano needs tuning.")
    put_settings(service, excerpts=True)
    index_trace = excerpt_reindex.index_trace
    errors = [StaleTrace()]

    def fail_once(*arguments):
        if errors:
            raise errors.pop()
        return index_trace(*arguments)

    with patch.object(excerpt_reindex, "index_trace", fail_once):
        progress = run_reindex(service)

    assert (errors, progress.traces, progress.new_excerpts) == ([], 1, 1)


@one_adapter
def test_progress_stored_by_previous_release_restarts_at_first_tenant(service):
    process_run(service, "chat", "The piano needs tuning.")
    [initial_progress] = call_routine(service.jobs_database, "get_or_start_reindex", None, start=True)
    legacy_progress = {"total": 1, "memories": 1, "passages": 0, "without_artifact": 0, "done": False}
    legacy_progress |= {
        "tenant_id": "acme",
        "next_part": "tenant",
        "after_memory": NIL,
        "after_passage": ["", 0],
    }
    call_routine(service.jobs_database, "advance_reindex", None, was=initial_progress, to=legacy_progress)

    progress = run_reindex(service)

    assert (progress.done, progress.excerpts, progress.traces) == (True, 1, 1)


@one_adapter
def test_archive_withdraws_excerpts_and_forget_is_rejected_while_vectors_are_null(service):
    process_run(service, "first", "I work at Halden Freight.")
    process_run(service, "second", "Halden Freight, where I work, has a canteen.")
    process_run(service, "third", "The kayak is in the shed.")
    service = change_embedder(service, "second")
    request = ForgetMemoriesRequest(query="kayak", userId="ada")

    apply_action(service, "archive", "Halden")
    assert list_excerpt_texts(service) == ["The kayak is in the shed."]
    with pytest.raises(Unavailable, match="memprom reindex"):
        forget_memories(service.ports, service.make_principal(), request)

    run_reindex(service)
    forget_memories(service.ports, service.make_principal(), request)
    assert list_excerpt_texts(service) == []
