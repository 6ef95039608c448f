"""Reads excerpts through the API, and their rows from the database."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

from memory_promotion.domain.identity import Access
from tests.support.api.tenant import Caller, Tenant, assert_success


def make_assistant_message(text: str) -> dict[str, str]:
    return {"role": "assistant", "content": text}


def search_excerpt_texts(caller: Caller, query: str, **fields: Any) -> list[str]:
    hits = assert_success(caller.post("/search", query=query, minScore=0, limit=100, **fields))["excerpts"]
    return sorted(hit["text"] for hit in hits)


@contextmanager
def connect_with_access(tenant: Tenant, access: Access) -> Iterator[psycopg.Connection[Any]]:
    """Open a transaction of the application role under `access`, and roll it back afterwards."""
    with (
        psycopg.connect(tenant.runtime.logins.app) as connection,
        connection.transaction(force_rollback=True),
    ):
        connection.execute("SELECT memory.set_access_context(%s)", [json.dumps(vars(access))])
        yield connection


def list_stored_texts(tenant: Tenant) -> list[str]:
    with connect_with_access(tenant, Access.build_erasure_access(tenant.id)) as connection:
        rows = connection.execute("SELECT text FROM memory.documents WHERE excerpt_id IS NOT NULL")
        return sorted(text for (text,) in rows)


def dump_excerpt_stores(tenant: Tenant) -> str:
    """Return the tenant's excerpts, their documents and all postings that belong to no memory."""
    with connect_with_access(tenant, Access.build_erasure_access(tenant.id)) as connection:
        rows = connection.execute(
            "SELECT to_jsonb(e)::text FROM memory.excerpts e"
            " UNION ALL SELECT concat_ws(' ', text, question, statement) FROM memory.documents"
            " WHERE excerpt_id IS NOT NULL"
            " UNION ALL SELECT term FROM memory.postings"
            " WHERE document_id NOT IN (SELECT document_id FROM memory.documents WHERE memory_id IS NOT NULL)"
        )
        return "\n".join(row for (row,) in rows).lower()
