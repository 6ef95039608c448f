"""Reads erasures and their ledger entries."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from uuid import UUID

from pydantic import Field

from memory_promotion.domain.fields import Record
from memory_promotion.domain.privacy.erasure import ErasureKind, ErasureSubject, LedgerEntry
from memory_promotion.repositories.database import Repository
from memory_promotion.repositories.rows import build_page, build_page_arguments
from memory_promotion.repositories.snapshot import Snapshot, parse_snapshot
from memory_promotion.schemas.common import Page
from memory_promotion.schemas.privacy import Erasure, ErasureQuery


class LoadedErasure(NamedTuple):
    snapshot: Snapshot
    erasure: Erasure | None


class ErasureProgress(Record):
    """The stored checkpoint of an erasure. Each phase sets only its own fields."""

    # The record counts so far by store, and the id of the last run that they include.
    counted: dict[str, int] = Field(default_factory=dict)
    run: str = ""
    # The key of the last inbox object that was checked.
    upload: str = ""


class UnfinishedErasure(NamedTuple):
    subject: ErasureSubject
    progress: ErasureProgress
    is_counted: bool


class ErasureRequestRepository(Repository):
    def load_erasure(self, erasure_id: UUID) -> LoadedErasure:
        return _parse_loaded_erasure(self._call_routine("load_erasure", erasure_id=erasure_id))

    def load_subject_erasure(self, subject: ErasureSubject) -> LoadedErasure:
        """Load the erasure of `subject` that is in progress, if there is one."""
        return _parse_loaded_erasure(self._call_routine("load_erasure", subject=subject))

    def find_unfinished_erasure(self, erasure_id: UUID) -> UnfinishedErasure | None:
        _, *rows = self._call_routine("load_erasure", erasure_id=erasure_id)
        if not rows or rows[0]["status"] == "completed":
            return None
        return UnfinishedErasure(
            subject=ErasureSubject.model_validate(rows[0]),
            progress=ErasureProgress.model_validate(rows[0]["progress"] or {}),
            is_counted=rows[0]["counts"] is not None,
        )

    def list_erasures(self, query: ErasureQuery) -> Page[Erasure]:
        rows = self._call_routine("list_erasures", **build_page_arguments(query, query.limit))
        return build_page(Erasure, rows, query.limit, "erasure_id")

    def load_ledger_entry(self, erasure_id: UUID) -> LedgerEntry:
        (row,) = self._call_routine("load_ledger_entry", erasure_id=erasure_id)
        return LedgerEntry.model_validate(row)

    def find_missing_erasure_ids(self, erasure_ids: Sequence[str]) -> list[str]:
        """Return those of `erasure_ids` that are valid UUIDs and have no row."""
        return self._call_routine("find_missing_erasure_ids", erasure_ids=erasure_ids)

    def find_targets_by_key(self, kind: ErasureKind, target_key: UUID) -> list[str]:
        """Return a list with the id whose keyed hash is `target_key`, or an empty list if there is none."""
        return self._call_routine("find_target_by_key", kind=kind, key=target_key)

    def list_unchecked_episodes(self, limit: int) -> list[str]:
        return self._call_routine("list_unchecked_episodes", limit=limit)


def _parse_loaded_erasure(rows: list[dict[str, Any]]) -> LoadedErasure:
    settings_row, *erasure_rows = rows
    erasure = Erasure.model_validate(erasure_rows[0]) if erasure_rows else None
    return LoadedErasure(parse_snapshot([settings_row]), erasure)
