"""The rows that a use case reads before it writes."""

from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from memory_promotion.domain.change_records import SlotVersion
from memory_promotion.domain.memory import MemoryItem
from memory_promotion.domain.settings import TenantSettings
from memory_promotion.repositories.database import get_tagged_values


@dataclass(frozen=True)
class Snapshot:
    """The settings, consents, memories and slot versions that a use case has read.

    The commit fails if a memory that it changes, or a slot in `slot_versions`, has changed since the read.
    """

    settings: TenantSettings
    consents: list[str] = field(default_factory=list)
    memories: dict[UUID, MemoryItem] = field(default_factory=dict)
    slot_versions: list[SlotVersion] = field(default_factory=list)


def parse_snapshot(rows: list[dict[str, Any]]) -> Snapshot:
    """Parse the settings in `rows[0]`, and the memories and slots. Each memory id yields one object."""
    memories: dict[UUID, MemoryItem] = {}
    for row in get_tagged_values(rows, "known"):
        if (memory_id := UUID(row["memory_id"])) not in memories:
            memories[memory_id] = MemoryItem.model_validate(row)
    return Snapshot(
        settings=TenantSettings.model_validate(rows[0]["settings"]),
        consents=rows[0]["consents"],
        memories=memories,
        slot_versions=[
            SlotVersion(slot["owner"], slot["slot"], slot["state"])
            for slot in get_tagged_values(rows, "slot")
        ],
    )


def get_row_memory(snapshot: Snapshot, row: dict[str, Any]) -> MemoryItem:
    """Return the object in `snapshot` that was parsed from `row`."""
    return snapshot.memories[UUID(row["known"]["memory_id"])]
