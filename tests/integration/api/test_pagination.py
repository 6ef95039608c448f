"""Cursor pagination scans each index entry once."""

import json
from uuid import UUID

import psycopg
import pytest

from memory_promotion.domain.identity import Access
from tests.support.api.tenant import make_episode

pytestmark = pytest.mark.one_adapter


def test_cursor_pagination_scans_each_index_entry_once(tenant, runtime, disabled_event_capture):
    for batch in range(6):
        tenant.make_user(f"user-{batch % 2}").post_observations(
            [make_episode(f"Ticket {batch}-{index}") for index in range(100)]
        )
    with psycopg.connect(runtime.logins.admin) as connection:
        connection.execute("ANALYZE memory.sightings, memory.memories")
    page_arguments = {"user_id": "user-0", "after": str(UUID(int=0)), "kinds": [], "parts": 0}
    access = vars(Access.build_workflow_access(tenant.id))

    with psycopg.connect(runtime.logins.app) as connection:
        rows = connection.execute(
            "SELECT memory.list_exported_memories(%s, %s)", [*map(json.dumps, (access, page_arguments))]
        )
        count_query = "SELECT pg_stat_get_xact_tuples_returned(CAST('memory.sightings_by_user' AS regclass))"
        (scanned_entry_count,) = connection.execute(count_query).fetchone()

    assert 100 < rows.rowcount <= scanned_entry_count < 2 * rows.rowcount
