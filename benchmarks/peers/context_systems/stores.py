"""mem0 and LangGraph's store in their tuned configuration, with one memory for each turn."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime

from benchmarks.conversations.dataset import Dataset
from benchmarks.conversations.metrics import truncate_context
from benchmarks.peers.databases import open_temporary_database, vacuum_database
from benchmarks.peers.embedder import CachedEmbedder
from benchmarks.peers.locomo import CorpusItem
from benchmarks.peers.systems.peer import PeerStore

# Fills MAX_CONTEXT_WORDS if the results average 12 words. LoCoMo's turns average 26.
RESULT_LIMIT = 100


class StoreSystem:
    def __init__(self, peer: PeerStore) -> None:
        self._peer = peer

    def ingest_sessions(self, dataset: Dataset) -> None:
        # Fills the cache that both stores share, in batches. mem0 would embed one turn at a time.
        self._peer.embedder.embed(
            [turn.labelled_text for session in dataset.sessions for turn in session.turns]
        )
        for session in dataset.sessions:
            items = [
                CorpusItem(
                    key=f"{session.run_id}-{index}",
                    text=turn.labelled_text,
                    speaker=turn.speaker or turn.role,
                    session_id=session.run_id,
                    occurred_at=session.occurred_at or datetime.now(UTC),
                    turn_ids=frozenset(),
                )
                for index, turn in enumerate(session.turns)
            ]
            self._peer.add_items(session.user_id, items)
        vacuum_database(self._peer.conninfo)

    def get_context(self, user_id: str, query: str) -> list[str]:
        # The latency of every system includes embedding the query.
        with self._peer.embedder.bypass_cache():
            return truncate_context(self._peer.search_texts(user_id, query, RESULT_LIMIT))


@contextmanager
def open_store(
    peer_class: type[PeerStore], admin_conninfo: str, embedder: CachedEmbedder
) -> Iterator[StoreSystem]:
    with open_temporary_database(admin_conninfo) as conninfo:
        # The constructor creates the tables that `tune_database` indexes. The tuned settings apply only to
        # new connections, so the peer is then constructed again.
        peer_class(conninfo, embedder).close()
        peer_class.tune_database(conninfo)
        with closing(peer_class(conninfo, embedder)) as peer:
            yield StoreSystem(peer)
