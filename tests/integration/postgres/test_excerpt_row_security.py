"""Row-level security of the excerpt tables, queried directly as the application role."""

import psycopg
import pytest

from memory_promotion.domain.identity import Access
from tests.support.api.stored_excerpts import connect_with_access
from tests.support.api.tenant import Tenant, assert_success, make_user_message, wait_until
from tests.support.faults import block_routine

pytestmark = pytest.mark.one_adapter

# Each run's id is also the only distinctive term of its excerpt.
RUNS = {
    "alpha": {"userId": "ada", "projectId": "shop"},
    "bravo": {"userId": "ada", "projectId": "lab", "agentId": "pilot"},
    "delta": {"userId": "bob", "projectId": "shop"},
    "golf": {"projectId": "shop"},
}
QUERIES = {
    "excerpts": "SELECT run_id FROM memory.excerpts",
    "documents": "SELECT split_part(text, ' ', 2) FROM memory.documents WHERE excerpt_id IS NOT NULL",
    "postings": "SELECT term FROM memory.postings",
    "forget_rules": "SELECT run_id FROM memory.forget_rules",
}


def seed_runs(tenant):
    for run_id, ids in RUNS.items():
        messages = [make_user_message(f"Crate {run_id} arrived.")]
        assert_success(tenant.service.post("/runs", runId=run_id, messages=messages, **ids))
        assert_success(tenant.service.post("/forget", query="lighthouse keeper", runId=run_id, **ids))
    wait_until(lambda: len(tenant.list_events("RunProcessed")) >= len(RUNS))
    return tenant


def list_visible_runs(tenant, access):
    with connect_with_access(tenant, access) as connection:
        return {
            table: {value for (value,) in connection.execute(query)} & RUNS.keys()
            for table, query in QUERIES.items()
        }


@pytest.fixture(scope="module")
def seeded_tenant(runtime, http, aws):
    return seed_runs(Tenant(runtime, http, aws))


@pytest.mark.parametrize(
    ("access_fields", "expected_runs"),
    [
        ({"user_id": "ada"}, {"alpha"}),
        ({"user_id": "ada", "agent_id": "pilot"}, {"alpha", "bravo"}),
        ({"user_id": "ada", "agent_id": "cook"}, {"alpha"}),
        ({"user_id": "bob", "agent_id": "pilot"}, {"delta"}),
        ({"user_id": "eve", "project_ids": ("shop",), "run_id": "alpha"}, set()),
        ({"user_id": "eve", "project_ids": ("shop",), "run_id": "golf"}, set()),
        ({"project_ids": ("shop",)}, set()),
        ({"run_id": "golf"}, {"golf"}),
        ({"run_id": "golf", "project_ids": ("lab",), "confined_to_projects": True}, set()),
        ({"oversight": "tenant"}, set(RUNS)),
    ],
)
def test_access_sees_only_its_own_rows(seeded_tenant, access_fields, expected_runs):
    access = Access(seeded_tenant.id, "caller", **access_fields)

    assert list_visible_runs(seeded_tenant, access) == dict.fromkeys(QUERIES, expected_runs)


@pytest.mark.parametrize("access_fields", [{"user_id": "ada"}, {"run_id": "golf"}, {"oversight": "tenant"}])
def test_other_tenant_sees_no_rows(seeded_tenant, access_fields):
    access = Access("other-tenant", "caller", **access_fields)

    assert list_visible_runs(seeded_tenant, access) == {table: set() for table in QUERIES}


def test_project_reviewer_sees_only_rows_of_their_project(seeded_tenant):
    access = Access(
        seeded_tenant.id, "reviewer", project_ids=("lab",), confined_to_projects=True, oversight="projects"
    )

    assert list_visible_runs(seeded_tenant, access) == {
        "excerpts": {"bravo"},
        "documents": {"bravo"},
        "postings": set(),
        "forget_rules": {"bravo"},
    }


@pytest.mark.parametrize(
    "query",
    [
        "SELECT text FROM memory.documents",
        "SELECT question FROM memory.documents",
        "SELECT statement FROM memory.documents",
        "SELECT term FROM memory.postings",
        "SELECT speaker FROM memory.excerpts",
        "SELECT term_hashes FROM memory.forget_rules",
    ],
)
def test_jobs_role_cannot_read_text(runtime, query):
    with (
        psycopg.connect(runtime.logins.jobs) as connection,
        pytest.raises(psycopg.errors.InsufficientPrivilege),
    ):
        connection.execute(query)


def test_pending_erasure_hides_only_its_subjects_rows(tenant, ports):
    seed_runs(tenant)
    cases = [
        (Access(tenant.id, "ada", "ada", "pilot"), set()),
        (Access(tenant.id, "bob", "bob"), {"delta"}),
        (Access(tenant.id, "backend", run_id="golf"), {"golf"}),
        (Access.build_workflow_access(tenant.id), {"delta", "golf"}),
        (Access.build_erasure_access(tenant.id), set(RUNS)),
    ]

    with block_routine(ports.database, "count_records"):
        assert_success(tenant.admin.post("/erasures", userId="ada"))
        for access, expected_runs in cases:
            visible_runs = list_visible_runs(tenant, access)
            # As with memories, postings stay visible. A search returns nothing without the document.
            del visible_runs["postings"]
            assert visible_runs == dict.fromkeys(visible_runs, expected_runs), access
