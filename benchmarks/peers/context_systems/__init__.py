"""The systems of the `conversations` section. Each ingests sessions, and returns a context for a query."""

from typing import Protocol

from benchmarks.conversations.dataset import Dataset


class ContextSystem(Protocol):
    def ingest_sessions(self, dataset: Dataset) -> None:
        """Return once every session of `dataset` is searchable."""

    def get_context(self, user_id: str, query: str) -> list[str]:
        """Return the text of each item, in the order that a model would read them."""
