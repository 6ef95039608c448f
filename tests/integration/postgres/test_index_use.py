"""A request scans only its own owner's rows, however many rows other tenants have."""

import json
import re
from collections import Counter
from dataclasses import replace
from unittest.mock import patch

import psycopg

from memory_promotion.adapters.directory_artifacts import DirectoryArtifactStore
from memory_promotion.domain.events import RunCompleted
from memory_promotion.domain.identity import Access
from memory_promotion.schemas.context import ContextRequest
from memory_promotion.schemas.runs import RunRequest
from memory_promotion.services.context import prompt
from memory_promotion.services.runs import extraction, ingestion
from tests.support.api.tenant import make_episode, make_fact, make_user_message
from tests.support.in_process import open_in_process_service

OTHER_TENANT_ROW_COUNT = 500
_ROWS_READ_QUERY = """
    SELECT relname, pg_stat_get_xact_tuples_returned(oid) FROM pg_class
    WHERE relnamespace = 'memory'::regnamespace
"""


def process_run(service, tenant, user_id, texts):
    body = RunRequest(runId="chat", userId=user_id, messages=[*map(make_user_message, texts)])
    ingestion.submit_run(service.ports, service.make_principal(tenant), body)
    (trace_ref,) = service.execute_sql("SELECT trace_ref FROM memory.traces WHERE status = 'pending'", tenant)
    extraction.gate_run(
        service.ports, RunCompleted(event_id="e", tenant_id=tenant, run_id="chat", trace_ref=trace_ref)
    )


def test_no_statement_scans_the_rows_of_another_tenant(runtime, tmp_path):
    max_row_counts = Counter()

    def execute_and_count_rows(statement, **parameters):
        with psycopg.connect(service.app_login) as connection:
            rows = [row for (row,) in connection.execute(re.sub(r":(\w+)", r"%(\1)s", statement), parameters)]
            routine = re.search(r"memory\.(\w+)", statement)[1]
            for relation, row_count in connection.execute(_ROWS_READ_QUERY):
                max_row_counts[routine, relation] = max(max_row_counts[routine, relation], row_count)
        return rows

    with open_in_process_service(runtime) as service:
        service.ports = replace(service.ports, artifacts=DirectoryArtifactStore(tmp_path))
        texts = [f"Crate {index} arrived." for index in range(OTHER_TENANT_ROW_COUNT)]
        service.add_observations([*map(make_episode, texts)], "neighbour")
        process_run(service, "neighbour", "ada", texts)
        service.admin_database.execute_statements(["ANALYZE"])

        with patch.object(service.ports.database, "execute_query", execute_and_count_rows):
            service.add_observations([make_fact("Likes tea")])
            service.search_memories("tea")
            process_run(service, "acme", "ada", ["I live in Oslo.", "Crate 1 arrived."])
            process_run(service, "acme", "ada", ["I live in Rome.", "Crate 1 arrived.", "Forget the crate."])
            for user_id in ("ada", "newcomer"):
                service.search_memories("Where do I live?", userId=user_id)
                request = ContextRequest(query="Where do I live?", userId=user_id)
                prompt.assemble_context(service.ports, service.make_principal(), request)

    assert max(count for (routine, _), count in max_row_counts.items() if routine == "search_memories") > 0
    assert {key: count for key, count in max_row_counts.items() if count >= OTHER_TENANT_ROW_COUNT} == {}


def test_user_export_reads_each_excerpt_of_a_run_a_constant_number_of_times(runtime, tmp_path):
    message_count = 100
    messages = [
        make_user_message(f"Crate {index} arrived.") | {"name": "ada"} for index in range(message_count)
    ]
    access = json.dumps(vars(Access.build_workflow_access("acme")))
    with open_in_process_service(runtime) as service:
        service.ports = replace(service.ports, artifacts=DirectoryArtifactStore(tmp_path))
        body = RunRequest(runId="chat", userId="ada", messages=messages)
        ingestion.submit_run(service.ports, service.make_principal(), body)
        (trace_ref,) = service.execute_sql("SELECT trace_ref FROM memory.traces")
        extraction.gate_run(
            service.ports, RunCompleted(event_id="e", tenant_id="acme", run_id="chat", trace_ref=trace_ref)
        )

        with psycopg.connect(service.app_login) as connection:
            rows = connection.execute(
                "SELECT memory.list_exported_excerpts(%s, %s)", [access, json.dumps({"user_id": "ada"})]
            ).fetchall()
            row_counts = dict(connection.execute(_ROWS_READ_QUERY).fetchall())

    assert len(rows) == message_count
    assert sum(count for name, count in row_counts.items() if name.startswith("excerpts")) < 5 * message_count
