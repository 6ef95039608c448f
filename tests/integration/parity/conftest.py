"""Fixtures for the tests that compare the SQL and the Python definition of one rule."""

from dataclasses import replace

import psycopg
import pytest

from memory_promotion.adapters.directory_artifacts import DirectoryArtifactStore
from tests.support.database_harness import DatabaseHarness
from tests.support.in_process import open_in_process_service


@pytest.fixture(scope="session")
def parity_service(runtime, tmp_path_factory):
    """The use cases on a separate database, whose events start no workflows."""
    with open_in_process_service(runtime) as service:
        artifacts = DirectoryArtifactStore(tmp_path_factory.mktemp("parity"))
        yield replace(service, ports=replace(service.ports, artifacts=artifacts))


@pytest.fixture(scope="session")
def connection(parity_service):
    with psycopg.connect(parity_service.app_login, autocommit=True) as connection:
        yield connection


@pytest.fixture
def harness(parity_service, connection):
    return DatabaseHarness(parity_service, connection)
