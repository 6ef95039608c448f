"""Memory Promotion, through the use cases that its routes call."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from benchmarks.peers.locomo import CorpusItem
from benchmarks.peers.systems import TOP_K
from memory_promotion.domain.identity import Permission, Principal
from memory_promotion.domain.parsing import parse_model
from memory_promotion.schemas.promotion import ObserveRequest
from memory_promotion.schemas.search import SearchRequest
from memory_promotion.services.ports import Ports
from memory_promotion.services.promotion import observations as promotion_observations
from memory_promotion.services.search import queries


def make_agent_principal(tenant: str) -> Principal:
    permissions = frozenset({Permission.READ, Permission.WRITE, Permission.CONFIRM})
    return Principal(tenant_id=tenant, subject="agent", permissions=permissions)


def build_observe_body(
    user: str, items: Sequence[CorpusItem], memory_class: str = "Episodic"
) -> dict[str, Any]:
    """Return the body of `POST /observations`."""
    observations = [
        {
            "text": item.text,
            "class": memory_class,
            "subject": item.speaker,
            "occurredAt": item.occurred_at.isoformat(),
            "metadata": {"turn": item.key},
        }
        for item in items
    ]
    return {"runId": f"{user}-{items[0].session_id}", "userId": user, "observations": observations}


class ServiceStore:
    def __init__(self, ports: Ports, tenant: str, memory_class: str = "Episodic") -> None:
        self._memory_class = memory_class
        self._ports = ports
        self._principal = make_agent_principal(tenant)
        # A duplicate text reconfirms its memory, so one memory id can map to several item keys.
        self._keys_by_memory_id: dict[str, list[str]] = defaultdict(list)
        self.rejected_count = 0

    def add_observations(self, body: dict[str, Any]) -> list[Any]:
        return promotion_observations.submit_observations(
            self._ports, self._principal, parse_model(ObserveRequest, body)
        )

    def add_items(self, user: str, items: Sequence[CorpusItem]) -> None:
        for item, result in zip(
            items, self.add_observations(build_observe_body(user, items, self._memory_class)), strict=True
        ):
            if result.outcome in ("promoted", "provisional", "reconfirmed"):
                self._keys_by_memory_id[str(result.memory_id)].append(item.key)
            else:
                self.rejected_count += 1

    def search_keys(self, user: str, query: str) -> list[str]:
        request = parse_model(SearchRequest, {"query": query, "userId": user, "limit": TOP_K})
        memory_ids = [
            str(hit.memory_id) for hit in queries.search_memories(self._ports, self._principal, request).items
        ]
        # A seeded row's key is its memory id.
        return [
            key for memory_id in memory_ids for key in self._keys_by_memory_id.get(memory_id, [memory_id])
        ]
