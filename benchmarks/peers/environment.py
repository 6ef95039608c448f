"""The state that the sections share: one runtime, one embedder, and the loaded systems."""

import os
import platform
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import psycopg

from benchmarks.peers.databases import open_temporary_database, vacuum_database
from benchmarks.peers.embedder import CachedEmbedder
from benchmarks.peers.locomo import Conversation, Corpus, Question, group_by_session
from benchmarks.peers.report import LANGGRAPH, MEM0, MEMORY_PROMOTION, format_tuned_name
from benchmarks.peers.sizes import WorkloadSizes
from benchmarks.peers.systems import MemoryStore
from benchmarks.peers.systems.langgraph_store import LangGraphStore
from benchmarks.peers.systems.mem0_memory import Mem0Store
from benchmarks.peers.systems.peer import PeerStore
from benchmarks.peers.systems.service import ServiceStore
from memory_promotion.local.runtime import LocalRuntime, start_local_runtime

PEER_CLASSES = (Mem0Store, LangGraphStore)


@dataclass
class BenchmarkEnvironment:
    runtime: LocalRuntime
    directory: Path
    conversations: list[Conversation]
    sizes: WorkloadSizes
    exit_stack: ExitStack
    embedder: CachedEmbedder = field(default_factory=CachedEmbedder)

    @property
    def questions(self) -> list[Question]:
        return [question for conversation in self.conversations for question in conversation.questions]

    def create_service_store(self, tenant: str, memory_class: str = "Episodic") -> ServiceStore:
        return ServiceStore(replace(self.runtime.service.ports, embedder=self.embedder), tenant, memory_class)

    @contextmanager
    def open_peers(self, load_peer: Callable[[PeerStore], None]) -> Iterator[dict[str, MemoryStore]]:
        """Yield each peer with its default configuration, and tuned on a copy of the same database."""
        admin_conninfo = self.runtime.logins.admin
        with ExitStack() as stack:
            databases = {
                peer_class: stack.enter_context(open_temporary_database(admin_conninfo))
                for peer_class in PEER_CLASSES
            }
            with ExitStack() as loading_stack, ThreadPoolExecutor() as executor:
                empty_peers = [
                    loading_stack.enter_context(closing(peer_class(databases[peer_class], self.embedder)))
                    for peer_class in PEER_CLASSES
                ]
                list(executor.map(load_peer, empty_peers))
            systems: dict[str, MemoryStore] = {}
            for peer_class, default_conninfo in databases.items():
                tuned_conninfo = stack.enter_context(
                    open_temporary_database(admin_conninfo, template_conninfo=default_conninfo)
                )
                peer_class.tune_database(tuned_conninfo)
                for name, conninfo in (
                    (peer_class.name, default_conninfo),
                    (format_tuned_name(peer_class.name), tuned_conninfo),
                ):
                    vacuum_database(conninfo)
                    systems[name] = stack.enter_context(closing(peer_class(conninfo, self.embedder)))
            yield systems

    def load_corpus(self, corpus: Corpus, system: MemoryStore) -> None:
        for conversation in self.conversations:
            for session in group_by_session(conversation.items[corpus]):
                system.add_items(conversation.user_id, session)

    def seed_user(self, system: MemoryStore, user: str, memory_count: int) -> None:
        items = [
            replace(item, session_id=f"{conversation.user_id}-{item.session_id}")
            for corpus in ("turns", "observations")
            for conversation in self.conversations
            for item in conversation.items[corpus]
        ]
        for session in group_by_session(items[:memory_count]):
            system.add_items(user, session)

    def load_systems(self) -> dict[str, MemoryStore]:
        """Return every system, loaded with one user for each conversation and one memory for each turn."""
        load_turns = partial(self.load_corpus, "turns")
        self.embedder.embed(
            [item.text for conversation in self.conversations for item in conversation.items["turns"]]
        )
        service = self.create_service_store("turns")
        load_turns(service)
        vacuum_database(self.runtime.logins.admin)
        return {MEMORY_PROMOTION: service} | self.exit_stack.enter_context(self.open_peers(load_turns))

    def get_environment_info(self) -> dict[str, str]:
        with psycopg.connect(self.runtime.logins.admin) as connection:
            [(postgres, pgvector, fsync)] = connection.execute(
                "SELECT current_setting('server_version'), extversion, current_setting('fsync')"
                " FROM pg_extension WHERE extname = 'vector'"
            )
        return {
            "PostgreSQL": postgres,
            "pgvector": pgvector,
            "fsync": fsync,
            MEM0: version("mem0ai"),
            f"{LANGGRAPH} store": version("langgraph-checkpoint-postgres"),
            "embedder": self.embedder.name,
            "Python": platform.python_version(),
            "cores": f"{os.cpu_count()} ({platform.machine()})",
        }


@contextmanager
def open_benchmark_environment(
    directory: Path, conversations: list[Conversation], sizes: WorkloadSizes
) -> Iterator[BenchmarkEnvironment]:
    with start_local_runtime(directory / "runtime", log_level="WARNING") as runtime, ExitStack() as stack:
        yield BenchmarkEnvironment(runtime, directory, conversations, sizes, stack)
