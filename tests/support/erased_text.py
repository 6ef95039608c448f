"""The invariant that no store contains erased text."""

from collections.abc import Collection, Mapping

import psycopg

_TENANT_TABLES_SQL = """
    SELECT c.relname FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
    WHERE c.relnamespace = 'memory'::regnamespace AND c.relkind = 'r' AND a.attname = 'tenant_id'
"""


def find_stores_with_text(
    admin_login: str, tenant_id: str, objects: Mapping[str, bytes], texts: Collection[str]
) -> list[str]:
    """Return the tables, and the keys of `objects`, that contain any of `texts`, ignoring case."""
    lowercase_texts = [text.lower() for text in texts]
    stores = [
        key
        for key, content in objects.items()
        if any(text.encode() in content.lower() for text in lowercase_texts)
    ]
    with psycopg.connect(admin_login, autocommit=True) as connection:
        for (table,) in connection.execute(_TENANT_TABLES_SQL).fetchall():
            # Lock one table at a time, to avoid a deadlock with the service.
            with connection.transaction(force_rollback=True):
                connection.execute(f"ALTER TABLE memory.{table} NO FORCE ROW LEVEL SECURITY")
                rows = connection.execute(
                    f"SELECT lower((to_jsonb(t) - 'embedding')::text) FROM memory.{table} t"
                    " WHERE tenant_id = %s",
                    [tenant_id],
                )
                if any(text in row for (row,) in rows for text in lowercase_texts):
                    stores.append(table)
    return sorted(stores)


def find_tenant_stores_with_text(tenant, *texts: str) -> list[str]:
    """Call `find_stores_with_text` for a `Tenant` of the running service."""
    return find_stores_with_text(tenant.runtime.logins.admin, tenant.id, tenant.read_artifacts(), texts)


def make_chat_with_secret(secret: str) -> list[dict]:
    """Return a chat with `secret` in a user message, in the assistant's response and in a tool call.

    The user message states two facts in one sentence, and only the first contains `secret`.
    """
    call = {
        "id": "1",
        "type": "function",
        "function": {"name": "book", "arguments": f'{{"avoid": "{secret}"}}'},
    }
    return [
        {"role": "user", "content": f"I'm allergic to {secret} and I live in Lyon."},
        {"role": "assistant", "content": f"Noted: no {secret}.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "booked"},
    ]
