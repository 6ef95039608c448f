"""mem0 on its pgvector store, with its keyword search and without a language model."""

from collections.abc import Sequence

from mem0 import Memory
from mem0.embeddings.base import EmbeddingBase
from mem0.utils.spacy_models import get_nlp_full, get_nlp_lemma

from benchmarks.peers.embedder import CachedEmbedder
from benchmarks.peers.locomo import CorpusItem
from benchmarks.peers.report import MEM0
from benchmarks.peers.systems import TOP_K
from benchmarks.peers.systems.peer import PeerStore
from benchmarks.peers.systems.spacy_model import install_spacy_model
from memory_promotion.domain.errors import SetupError

# mem0 builds a language model client and an embedder client even if it never calls them.
UNUSED_CLIENT_CONFIG = {
    "provider": "openai",
    "config": {"api_key": "unused", "openai_base_url": "http://127.0.0.1:9"},
}


class _EmbedderAdapter(EmbeddingBase):
    def __init__(self, embedder: CachedEmbedder) -> None:
        super().__init__()
        self._embedder = embedder

    def embed(self, text: str, memory_action: str | None = None) -> list[float]:
        return self._embedder.embed([text])[0]


class Mem0Store(PeerStore):
    name = MEM0
    hnsw_index = "mem0_hnsw_idx"
    # By default, mem0 has no index on the field that every search filters by.
    tuning_statements = ("CREATE INDEX ON mem0 ((payload ->> 'user_id'))",)
    seed_statements = (
        """INSERT INTO mem0 (id, vector, payload)
           SELECT key, embedding, jsonb_build_object(
               'user_id', user_id, 'data', text, 'text_lemmatized', text, 'hash', md5(text), 'role', 'user',
               'actor_id', key, 'created_at', now(), 'updated_at', now()
           ) FROM filler""",
    )

    def __init__(self, conninfo: str, embedder: CachedEmbedder) -> None:
        super().__init__(conninfo, embedder)
        install_spacy_model()
        if not (get_nlp_full() and get_nlp_lemma()):
            raise SetupError("mem0 could not load spaCy's model, and would run without its keyword support.")
        store_config = {"connection_string": conninfo, "embedding_model_dims": embedder.dimensions}
        self._memory = Memory.from_config(
            {
                "vector_store": {"provider": "pgvector", "config": store_config},
                "llm": UNUSED_CLIENT_CONFIG,
                "embedder": UNUSED_CLIENT_CONFIG,
            }
        )
        self._memory.embedding_model = _EmbedderAdapter(embedder)
        # mem0 creates each table on first use, and the threads of one search would race to create it.
        self._stores = (self._memory.vector_store, self._memory.entity_store)
        for store in self._stores:
            store.list(filters={"user_id": "nobody"})

    def add_items(self, user: str, items: Sequence[CorpusItem]) -> None:
        # `name` is the only per-message field that a search returns. It does not affect ranking.
        messages = [{"role": "user", "content": item.text, "name": item.key} for item in items]
        self._memory.add(messages, user_id=user, infer=False)

    def search_keys(self, user: str, query: str) -> list[str]:
        response = self._memory.search(query, top_k=TOP_K, filters={"user_id": user})
        return [hit["actor_id"] for hit in response["results"]]

    def search_texts(self, user: str, query: str, limit: int) -> list[str]:
        response = self._memory.search(query, top_k=limit, threshold=0.0, filters={"user_id": user})
        return [hit["memory"] for hit in response["results"]]

    def close(self) -> None:
        for store in self._stores:
            store.connection_pool.close()
        self._memory.close()
