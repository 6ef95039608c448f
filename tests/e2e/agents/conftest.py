"""Fixtures that use the service through the pytest plugin, as a user's tests do."""

import os
import socket

import pytest

from memory_promotion.client import Client

# Disable both frameworks' tracing, even if the developer's environment variables enable it.
for name in [name for name in os.environ if name.startswith(("LANGSMITH_", "LANGCHAIN_", "OTEL_"))]:
    del os.environ[name]


@pytest.fixture
def client(memory_tenant):
    return memory_tenant.client()


@pytest.fixture
def reviewer_or_admin(memory_tenant):
    return memory_tenant.client("read review admin")


@pytest.fixture
def unresponsive_client():
    """A client whose server accepts connections and never responds."""
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        Client(f"http://127.0.0.1:{listener.getsockname()[1]}", "token") as client,
    ):
        yield client
