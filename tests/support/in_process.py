"""Runs the use cases on a separate database, for tests that change the whole schema or insert many rows."""

import json
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from math import hypot
from uuid import uuid4

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from memory_promotion.adapters.postgres.migrations import migrate_database
from memory_promotion.domain.identity import Access, Permission, Principal
from memory_promotion.domain.parsing import parse_model
from memory_promotion.schemas.promotion import ObserveRequest
from memory_promotion.schemas.search import SearchRequest
from memory_promotion.services.promotion import observations as promotion_observations
from memory_promotion.services.search import queries
from tests.support.databases import create_migrated_database, open_database
from tests.support.models.responses import compute_word_hash_vector


@dataclass
class WordEmbedder:
    """A fast bag-of-words embedder. Each `name` selects a different embedding space."""

    name: str = "first"
    dimensions: int = 256

    def embed(self, texts):
        shift = sum(self.name.encode()) % self.dimensions
        vectors = [compute_word_hash_vector(text, self.dimensions) for text in texts]
        return [
            [value / length for value in vector[shift:] + vector[:shift]]
            for vector in vectors
            for length in [hypot(*vector)]
        ]


class _NullBus:
    """Discards events, because the running service's workflows use another database."""

    def publish_events(self, envelopes):
        return []


@dataclass
class InProcessService:
    ports: object
    admin_database: object
    jobs_database: object
    app_login: str

    def replace_embedder(self, embedder):
        return replace(self, ports=replace(self.ports, embedder=embedder))

    def run_migrations(self, **options):
        return migrate_database(
            self.admin_database, self.ports.embedder.name, self.ports.embedder.dimensions, **options
        )

    def make_principal(self, tenant="acme"):
        return Principal(tenant_id=tenant, subject="backend", permissions=frozenset(Permission))

    def add_observations(self, observations, tenant="acme", **ids):
        body = {"runId": str(uuid4()), "userId": "ada"} | ids
        return [
            result
            for start in range(0, len(observations), 100)
            for result in promotion_observations.submit_observations(
                self.ports,
                self.make_principal(tenant),
                parse_model(ObserveRequest, body | {"observations": observations[start : start + 100]}),
            )
        ]

    def search_memories(self, query, tenant="acme", **fields):
        request = parse_model(SearchRequest, {"query": query, "userId": "ada"} | fields)
        return queries.search_memories(self.ports, self.make_principal(tenant), request).items

    def search_texts(self, query, **fields):
        return [hit.text for hit in self.search_memories(query, **fields)]

    def execute_sql(self, statement, tenant="acme"):
        """Run `statement` with the tenant's workflow access, and return the first column."""
        with psycopg.connect(self.app_login) as connection:
            connection.execute(
                "SELECT memory.set_access_context(%s)",
                [json.dumps(vars(Access.build_workflow_access(tenant)))],
            )
            cursor = connection.execute(statement)
            return [row[0] for row in cursor] if cursor.description else None


@contextmanager
def open_in_process_service(runtime, adapter="psycopg", embedder=None):
    embedder = embedder or WordEmbedder()
    database_name = conninfo_to_dict(create_migrated_database(runtime.logins.admin, embedder))["dbname"]
    logins = [make_conninfo(login, dbname=database_name) for login in vars(runtime.logins).values()]
    with ExitStack() as stack:
        admin_database, app_database, jobs_database = (
            stack.enter_context(open_database(adapter, login)) for login in logins
        )
        ports = replace(runtime.service.ports, database=app_database, bus=_NullBus(), embedder=embedder)
        yield InProcessService(ports, admin_database, jobs_database, app_login=logins[1])
