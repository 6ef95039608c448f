"""The base class of the mem0 and LangGraph stores."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from benchmarks.peers.databases import execute_statements, get_database_name
from benchmarks.peers.embedder import CachedEmbedder
from benchmarks.peers.locomo import CorpusItem
from benchmarks.peers.seed_data import SeedRows

# pgvector's recommended settings for a filter that removes most of the rows that the index returns.
FILTERED_HNSW_SETTINGS = ("hnsw.iterative_scan = strict_order", "hnsw.ef_search = 200")


class PeerStore(ABC):
    name: ClassVar[str]
    hnsw_index: ClassVar[str]
    tuning_statements: ClassVar[tuple[str, ...]] = ()
    # These statements insert the rows of the `filler` view as `add_items` would.
    seed_statements: ClassVar[tuple[str, ...]]

    def __init__(self, conninfo: str, embedder: CachedEmbedder) -> None:
        self.conninfo = conninfo
        self.embedder = embedder

    @abstractmethod
    def add_items(self, user: str, items: Sequence[CorpusItem]) -> None: ...

    @abstractmethod
    def search_keys(self, user: str, query: str) -> list[str]: ...

    @abstractmethod
    def search_texts(self, user: str, query: str, limit: int) -> list[str]:
        """Return the texts of the best `limit` memories, with no score threshold."""

    @abstractmethod
    def close(self) -> None: ...

    @classmethod
    def tune_database(cls, conninfo: str) -> None:
        setting_statements = (
            f"ALTER ROLE CURRENT_USER IN DATABASE {get_database_name(conninfo)} SET {setting}"
            for setting in FILTERED_HNSW_SETTINGS
        )
        # Until pgvector's library is loaded, only a superuser may name its settings.
        execute_statements(
            conninfo, "SELECT CAST('[1]' AS vector)", *setting_statements, *cls.tuning_statements
        )

    def seed_data(self, seed_rows: SeedRows) -> None:
        """Insert `seed_rows`, and rebuild the peer's HNSW index, which is much faster than updating it."""
        with seed_rows.open_staging_view(self.conninfo) as connection:
            [(definition,)] = connection.execute(
                "SELECT indexdef FROM pg_indexes WHERE indexname = %s", [self.hnsw_index]
            )
            connection.execute(f"DROP INDEX {self.hnsw_index}")
            # A parallel build needs more shared memory than a container has.
            connection.execute("SET maintenance_work_mem = '512MB'; SET max_parallel_maintenance_workers = 0")
            for statement in (*self.seed_statements, definition):
                connection.execute(statement)
