"""Tests erasure after a process crash and after a database restore, each on a separate database."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count
from unittest.mock import patch
from uuid import uuid7

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from memory_promotion.adapters.directory_artifacts import DirectoryArtifactStore
from memory_promotion.adapters.postgres.psycopg_database import PsycopgDatabase
from memory_promotion.domain.events import ErasureRequested, RunCompleted
from memory_promotion.domain.privacy.erasure import LedgerEntry
from memory_promotion.schemas.evidence import SourceRequest
from memory_promotion.schemas.privacy import ErasureQuery, ErasureRequest
from memory_promotion.schemas.runs import RunRequest
from memory_promotion.services.evidence import sources
from memory_promotion.services.job_runner import JobProgress, resume_job
from memory_promotion.services.maintenance import integrity_checks, sweep
from memory_promotion.services.privacy import erasure_job, erasure_requests
from memory_promotion.services.runs import extraction, ingestion
from tests.support.api.tenant import make_episode, make_fact, make_user_message
from tests.support.api.user_data import CHAT_MESSAGES, MARKER, USER_ID
from tests.support.database_dump import dump_tables, find_tables_with_text
from tests.support.in_process import open_in_process_service


class SimulatedCrash(BaseException):
    """Simulates process death. As a `BaseException`, it bypasses the job's error handling."""


@pytest.fixture
def service(runtime, tmp_path):
    with open_in_process_service(runtime) as service:
        service.admin_login = make_conninfo(
            runtime.logins.admin, dbname=conninfo_to_dict(service.app_login)["dbname"]
        )
        service.ports = replace(service.ports, artifacts=DirectoryArtifactStore(tmp_path / "artifacts"))
        yield service


def seed_data(service, tenant_id="acme"):
    """Store a user's memories, run and source. Return the erasure request fields by erasure kind."""
    ids = {"userId": USER_ID, "projectId": "shop"}
    principal = service.make_principal(tenant_id)
    project_fact = make_fact("Refunds take two days", scope="Project")
    results = service.add_observations(
        [make_episode(f"Sailed the {MARKER}"), project_fact], tenant_id, runId="first", **ids
    )
    service.add_observations([project_fact], tenant_id, userId="bob", projectId="shop")
    ingestion.submit_run(service.ports, principal, RunRequest(runId="first", messages=CHAT_MESSAGES, **ids))
    sources.put_source(service.ports, principal, "notes", SourceRequest(text=MARKER, runId="first"))
    return {"user": {"userId": USER_ID}, "memories": {"memoryIds": [results[0].memory_id]}}


def request_erasure(service, subject, tenant_id="acme"):
    erasure = erasure_requests.request_erasure(
        service.ports, service.make_principal(tenant_id), ErasureRequest(**subject)
    )
    return ErasureRequested(
        event_id=str(erasure.erasure_id), tenant_id=tenant_id, erasure_id=erasure.erasure_id
    )


def make_crash_patches(crash_call_number, *targets):
    """Return a patch for each (adapter, method name) in `targets`, with a shared call counter.

    Call number `crash_call_number` takes effect, and then raises `SimulatedCrash` instead of returning.
    """
    call_counter = count(1)

    def wrap_method(method):
        def call_then_crash(*arguments, **options):
            result = method(*arguments, **options)
            if next(call_counter) == crash_call_number:
                raise SimulatedCrash
            return result

        return call_then_crash

    return [
        patch.object(adapter, method_name, wrap_method(getattr(adapter, method_name)))
        for adapter, method_name in targets
    ]


def get_final_state(service, tenant_id):
    """Return the erasure's status and counts, and the remaining row, object and `MARKER` counts."""
    (receipt,) = erasure_requests.list_erasures(
        service.ports, service.make_principal(tenant_id), ErasureQuery()
    ).items
    rows_by_table = {
        table: [row for row in rows if f'"{tenant_id}"' in row]
        for table, rows in dump_tables(service.admin_login).items()
    }
    objects = [
        service.ports.artifacts.get_object(key)
        for key, _ in service.ports.artifacts.list_objects(f"tenants/{tenant_id}")
    ]
    marker_count = sum(MARKER in str(content) for content in [*objects, *rows_by_table.values()])
    return (
        receipt.status,
        receipt.counts,
        {table: len(table_rows) for table, table_rows in rows_by_table.items()},
        len(objects),
        marker_count,
    )


@pytest.mark.parametrize("kind", ["user", "memories"])
def test_erasure_resumed_after_crash_at_any_call_reaches_same_state(service, kind):
    ports = service.ports
    final_states = []
    targets = [
        (ports.database, "execute_query"),
        *(
            (ports.artifacts, method_name)
            for method_name in ("put_objects", "delete_objects", "delete_by_prefixes")
        ),
    ]
    for crash_call_number in count(1):
        tenant_id = f"tenant-{crash_call_number}"
        event = request_erasure(service, seed_data(service, tenant_id)[kind], tenant_id)
        with suppress(SimulatedCrash), ExitStack() as stack:
            for crash_patch in make_crash_patches(crash_call_number, *targets):
                stack.enter_context(crash_patch)
            assert not erasure_job.run_erasure(ports, event, 60)
            break
        while erasure_job.run_erasure(ports, event, 0):
            pass
        final_states.append(get_final_state(service, tenant_id))

    assert len(final_states) > 12
    # The last tenant's erasure finished without a crash.
    expected_state = get_final_state(service, tenant_id)
    assert final_states == [expected_state] * len(final_states)
    assert expected_state[0] == "completed"
    assert kind == "memories" or expected_state[-1] == 0


@pytest.mark.parametrize("kind", ["user", "memories"])
def test_sweep_reapplies_erasure_to_restored_database_and_keeps_later_writes(service, runtime, kind):
    subject = seed_data(service)[kind]
    database_name = conninfo_to_dict(service.admin_login)["dbname"]
    with psycopg.connect(runtime.logins.admin, autocommit=True) as connection:
        for database in (service.ports.database, service.admin_database, service.jobs_database):
            database.__exit__()
        for suffix in ("live", "backup"):
            connection.execute(f'CREATE DATABASE "{database_name}_{suffix}" TEMPLATE "{database_name}"')

    with PsycopgDatabase(make_conninfo(service.app_login, dbname=f"{database_name}_live")) as live_database:
        service.ports = replace(service.ports, database=live_database)
        erasure_job.run_erasure(service.ports, event := request_erasure(service, subject), 60)

    admin_login, app_login, jobs_login = (
        make_conninfo(login, dbname=f"{database_name}_backup") for login in vars(runtime.logins).values()
    )
    with PsycopgDatabase(app_login) as restored_database, PsycopgDatabase(jobs_login) as jobs_database:
        service.ports = ports = replace(service.ports, database=restored_database)
        assert find_tables_with_text(admin_login, f"Sailed the {MARKER}")
        service.add_observations([make_fact("Likes tea")], userId=USER_ID)

        sweep_progress = resume_job(
            JobProgress(), [sweep.reapply_erasures], jobs_database, lambda _: ports, 60
        )
        erasure_job.run_erasure(ports, event, 60)

        assert sweep_progress.counts == {"erasures applied again": 1}
        assert find_tables_with_text(admin_login, MARKER if kind == "user" else f"Sailed the {MARKER}") == []
        assert service.search_texts("tea", userId=USER_ID) == ["Likes tea"]
        assert (
            resume_job(
                JobProgress(), integrity_checks.INTEGRITY_CHECK_PHASES, jobs_database, lambda _: ports, 60
            ).problems
            == []
        )
    ledger = b"".join(
        ports.artifacts.get_object(key) for key, _ in ports.artifacts.list_objects("tenants/acme/erasures")
    )
    assert USER_ID.encode() not in ledger


def test_reapplied_memory_erasure_withdraws_only_excerpts_before_cutoff(service):
    statement = f"Remember that my boat is called {MARKER}."

    def process_run(run_id, text):
        body = RunRequest(runId=run_id, userId=USER_ID, messages=[make_user_message(text)])
        ingestion.submit_run(service.ports, service.make_principal(), body)
        (trace_ref,) = service.execute_sql(f"SELECT trace_ref FROM memory.traces WHERE run_id = '{run_id}'")
        event = RunCompleted(event_id=run_id, tenant_id="acme", run_id=run_id, trace_ref=trace_ref)
        extraction.gate_run(service.ports, event)

    process_run("before", statement)
    (memory_id,) = service.execute_sql(
        "SELECT memory_id FROM memory.memories WHERE memory_class <> 'Episodic'"
    )
    cutoff = datetime.now(UTC)
    process_run("after", f"Is a boat called {MARKER} for sale?")
    # Simulate a database restore: the erasure is in the ledger but not in the database.
    entry = LedgerEntry(
        erasure_id=uuid7(), kind="memories", target_keys=[memory_id], requested_at=cutoff, cutoff=cutoff
    )
    key = f"{erasure_requests.get_ledger_key_prefix('acme')}/{entry.erasure_id}"
    service.ports.artifacts.put_objects({key: entry.model_dump_json(by_alias=True).encode()})

    assert erasure_requests.replay_ledger_entries(service.ports, "acme", [key]) == 1

    assert service.execute_sql("SELECT run_id FROM memory.excerpts WHERE is_withdrawn") == ["before"]
    assert service.execute_sql("SELECT run_id FROM memory.excerpts WHERE NOT is_withdrawn") == ["after"]
