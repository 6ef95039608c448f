"""The compared memory stores, behind one interface."""

from collections.abc import Sequence
from typing import Protocol

from benchmarks.peers.locomo import CorpusItem

TOP_K = 10


class MemoryStore(Protocol):
    def add_items(self, user: str, items: Sequence[CorpusItem]) -> None:
        """Store `items` with one public call, as one run if the system has runs."""

    def search_keys(self, user: str, query: str) -> list[str]:
        """Return the item keys of the `TOP_K` best memories."""
