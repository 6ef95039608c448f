"""LangGraph's `PostgresStore`, with a namespace for each user."""

from collections.abc import Sequence
from contextlib import ExitStack

from langgraph.store.base import PutOp
from langgraph.store.postgres import PostgresStore

from benchmarks.peers.embedder import CachedEmbedder
from benchmarks.peers.locomo import CorpusItem
from benchmarks.peers.report import LANGGRAPH
from benchmarks.peers.systems import TOP_K
from benchmarks.peers.systems.peer import PeerStore


class LangGraphStore(PeerStore):
    name = LANGGRAPH
    hnsw_index = "store_vectors_embedding_idx"
    seed_statements = (
        """INSERT INTO store (prefix, key, value)
           SELECT 'memories.' || user_id, key, jsonb_build_object('text', text) FROM filler""",
        """INSERT INTO store_vectors (prefix, key, field_name, embedding)
           SELECT 'memories.' || user_id, key, 'text', embedding FROM filler""",
    )

    def __init__(self, conninfo: str, embedder: CachedEmbedder) -> None:
        super().__init__(conninfo, embedder)
        index = {"dims": embedder.dimensions, "embed": embedder.embed, "fields": ["text"]}
        self._stack = ExitStack()
        self._store = self._stack.enter_context(PostgresStore.from_conn_string(conninfo, index=index))
        self._store.setup()

    def add_items(self, user: str, items: Sequence[CorpusItem]) -> None:
        # `put` is a batch of one.
        self._store.batch([PutOp(("memories", user), item.key, {"text": item.text}) for item in items])

    def search_keys(self, user: str, query: str) -> list[str]:
        return [hit.key for hit in self._store.search(("memories", user), query=query, limit=TOP_K)]

    def search_texts(self, user: str, query: str, limit: int) -> list[str]:
        return [hit.value["text"] for hit in self._store.search(("memories", user), query=query, limit=limit)]

    def close(self) -> None:
        self._stack.close()
