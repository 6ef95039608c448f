"""Reads memories and excerpts for an export, and the state that a restore depends on."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple
from uuid import UUID

from pydantic_core import to_json

from memory_promotion.domain.change_records import ForgetRulesRead
from memory_promotion.domain.errors import Conflict
from memory_promotion.domain.excerpts.documents import ExcerptBatch
from memory_promotion.domain.fields import Record
from memory_promotion.domain.memory import Owner, compute_slot_key
from memory_promotion.domain.promotion.run_claim import Run
from memory_promotion.domain.settings import TenantSettings
from memory_promotion.domain.transfer.excerpt_restore import RestoreTarget
from memory_promotion.domain.transfer.export_records import SavedExcerpt, SavedMemory, SavedRun
from memory_promotion.repositories.database import Repository, get_tagged_values
from memory_promotion.repositories.snapshot import Snapshot, parse_snapshot
from memory_promotion.repositories.tenants import SettingsDocument
from memory_promotion.schemas.transfer import SavedDirective

PART_KINDS = ("sightings", "usage", "decisions", "citations", "history")

# An excerpt's `received_at`, and the id of its search document.
type ExcerptCursor = tuple[datetime, int]
type DirectiveRestoreState = Literal["erased", "present", "absent"]


class ExportedPart:
    """A sighting, use, decision, citation or audit record. `ExportedMemory` validates it."""

    def __init__(self, row: dict[str, Any]) -> None:
        # Unique among one memory's parts of one kind.
        self.key: str | int = row.pop("key")
        # The artifact key of a sighting's text. None if the sighting has the memory's own text.
        self.text_ref: str | None = row.pop("ref", None)
        self._fields = row

    def set_text(self, text: str) -> None:
        self._fields["text"] = text

    def count_json_bytes(self) -> int:
        return len(to_json(self._fields))


class ExportedMemory:
    """A memory that is being exported. It keeps its row, which `list_exported_parts` passes to SQL."""

    def __init__(self, row: dict[str, Any], initial_parts: dict[str, list[ExportedPart]]) -> None:
        self.memory_id = UUID(row["memory_id"])
        self.summary_ref: str = row["summary_ref"]
        # None if the memory's search document is missing.
        self.text: str | None = row["text"]
        # The first page of each of PART_KINDS.
        self.initial_parts = initial_parts
        self._row = row

    def build_saved_memory(
        self, parts: Mapping[str, Sequence[ExportedPart]], is_abridged: bool
    ) -> SavedMemory:
        """Return the validated memory. `parts` has a list for each of PART_KINDS, oldest first."""
        part_rows = {kind: [part._fields for part in parts[kind]] for kind in PART_KINDS}
        return SavedMemory.model_validate(self._build_row_with_text() | part_rows | {"abridged": is_abridged})

    def _build_row_with_text(self) -> dict[str, Any]:
        return self._row | {"text": self.text}


class SavedExcerptRow(NamedTuple):
    excerpt: SavedExcerpt
    cursor: ExcerptCursor
    # True only in a single user's backup, for an excerpt with a named speaker.
    has_other_speakers: bool


class RestorableSettings(Record):
    settings: SettingsDocument
    has_runs: bool


class ExcerptTimestamps(Record):
    """The timestamps of a saved excerpt that can change after it is stored."""

    excerpt_id: UUID
    renewed_at: datetime
    outdated_by: dict[UUID, datetime]


@dataclass(frozen=True)
class RestoreInputs:
    """The stored state of a batch of saved memories. `MemoryRestorer` describes the fields."""

    snapshot: Snapshot
    existing_ids: set[UUID]
    erased_ids: set[UUID]
    runs: dict[str, Run]
    reviewer_pseudonyms: dict[UUID, str]
    actor_pseudonyms: dict[tuple[str, str], str]
    has_sources: bool


class TransferRepository(Repository):
    def list_exported_memories(
        self, user_id: str | None, after_memory_id: UUID, part_limit: int
    ) -> list[ExportedMemory]:
        """Return the next memories, each with up to `part_limit` parts of each kind."""
        rows = self._call_routine(
            "list_exported_memories",
            user_id=user_id,
            after=after_memory_id,
            kinds=PART_KINDS,
            parts=part_limit,
        )
        _check_no_active_erasure(rows)
        parts: dict[tuple[str, str], list[ExportedPart]] = defaultdict(list)
        for row in rows:
            if "part" in row:
                parts[row["of"], row["kind"]].append(ExportedPart(row["part"]))
        return [
            ExportedMemory(row, {kind: parts[row["memory_id"], kind] for kind in PART_KINDS})
            for row in get_tagged_values(rows, "memory")
        ]

    def list_exported_parts(
        self, user_id: str | None, memory: ExportedMemory, kind: str, offset: int, limit: int
    ) -> list[ExportedPart]:
        rows = self._call_routine(
            "list_exported_parts",
            user_id=user_id,
            memory=memory._build_row_with_text(),
            kind=kind,
            skip=offset,
            limit=limit,
        )
        return [ExportedPart(row) for row in rows]

    def list_exported_excerpts(
        self, user_id: str | None, after: ExcerptCursor | None
    ) -> list[SavedExcerptRow]:
        rows = self._call_routine("list_exported_excerpts", user_id=user_id, after=after)
        _check_no_active_erasure(rows)
        excerpts = map(SavedExcerpt.model_validate, rows)
        return [
            SavedExcerptRow(excerpt, (excerpt.received_at, row["document_id"]), row["has_other_speakers"])
            for excerpt, row in zip(excerpts, rows, strict=True)
        ]

    def load_restore_inputs(
        self, memories: Sequence[SavedMemory], memory_ids: Collection[UUID]
    ) -> RestoreInputs:
        """Claim the runs of `memories`, and load which of `memory_ids` are stored or erased."""
        actors = {
            (sighting.actor, sighting.run.run_id, sighting.run.created_at)
            for memory in memories
            for sighting in memory.sightings
            if sighting.actor != sighting.run.user_id
        }
        rows = self._call_routine(
            "load_restore_inputs",
            ids=memory_ids,
            runs=list({run.run_id: run for memory in memories for run in memory.runs}.values()),
            memories=[_build_lookup_row(memory) for memory in memories],
            decisions=[
                decision.model_dump(exclude={"reason"})
                for memory in memories
                for decision in memory.decisions
            ],
            actors=[
                {"actor": actor, "run_id": run_id, "created_at": created_at}
                for actor, run_id, created_at in actors
            ],
        )
        return RestoreInputs(
            snapshot=parse_snapshot(rows),
            existing_ids=set(map(UUID, get_tagged_values(rows, "held"))),
            erased_ids=set(map(UUID, get_tagged_values(rows, "erased"))),
            runs=_parse_runs(rows),
            reviewer_pseudonyms={
                UUID(decision_id): pseudonym
                for decision_id, pseudonym in get_tagged_values(rows, "pseudonym")
            },
            actor_pseudonyms={
                (row["actor"], row["run_id"]): row["pseudonym"]
                for row in get_tagged_values(rows, "erased_actor")
            },
            has_sources=rows[0]["has_sources"],
        )

    def load_directive_states(self, directives: Sequence[SavedDirective]) -> list[DirectiveRestoreState]:
        """Return the state of each of `directives` in this tenant, in order."""
        return self._call_routine("get_directive_restore_states", directives=directives)

    def claim_runs(
        self, tenant_id: str, runs: Sequence[SavedRun], memory_ids: Collection[UUID]
    ) -> RestoreTarget:
        """Create those of `runs` that are new and have not been erased."""
        rows = self._call_routine("load_restore_inputs", ids=memory_ids, runs=runs, memories=[], decisions=[])
        return RestoreTarget(
            tenant_id=tenant_id,
            settings=TenantSettings.model_validate(rows[0]["settings"]),
            runs=_parse_runs(rows),
            existing_memory_ids=set(map(UUID, get_tagged_values(rows, "held"))),
        )

    def load_restorable_settings(self) -> RestorableSettings:
        return RestorableSettings.model_validate(self._call_routine("load_restorable_settings")[0])

    def load_excerpt_states(self, excerpt_ids: Sequence[UUID]) -> dict[UUID, bool]:
        """Return, for each of `excerpt_ids` that has a row, whether it is withdrawn."""
        return _parse_excerpt_states(self._call_routine("load_excerpt_states", excerpt_ids=excerpt_ids))

    def restore_excerpts(
        self,
        batch: ExcerptBatch,
        timestamps: Sequence[ExcerptTimestamps],
        forgotten_excerpt_ids: Sequence[UUID],
        forget_rules_read: ForgetRulesRead,
        embedding_space: str,
    ) -> dict[UUID, bool]:
        """Store `batch`, and return whether each excerpt is withdrawn, by id.

        Raise `StaleTrace` if `forget_rules_read` is out of date, or after a concurrent erasure.
        """
        rows = self._call_routine(
            "restore_excerpts",
            batch=batch,
            marks=timestamps,
            forgotten_excerpt_ids=forgotten_excerpt_ids,
            forget_rules_read=forget_rules_read,
            space=embedding_space,
        )
        return _parse_excerpt_states(rows)


def get_saved_owner(memory: SavedMemory) -> Owner:
    return Owner.from_ids(
        memory.scope, memory.origin_run_id, memory.user_id, memory.project_id, memory.agent_id
    )


def _build_lookup_row(memory: SavedMemory) -> dict[str, Any]:
    return get_saved_owner(memory)._asdict() | {
        "content_hash": memory.content_hash,
        "slot": compute_slot_key(memory.subject, memory.predicate, memory.cardinality),
        "created_at": memory.created_at,
    }


def _check_no_active_erasure(rows: list[dict[str, Any]]) -> None:
    # An erasure in progress also hides the memories that it will retain, so the export would lack them.
    if get_tagged_values(rows, "erasing"):
        raise Conflict("An erasure is in progress in this tenant. Export once it has completed.")


def _parse_runs(rows: list[dict[str, Any]]) -> dict[str, Run]:
    return {row["run_id"]: Run.model_validate(row) for row in get_tagged_values(rows, "run")}


def _parse_excerpt_states(rows: list[dict[str, Any]]) -> dict[UUID, bool]:
    return {UUID(row["excerpt_id"]): row["is_withdrawn"] for row in rows}
