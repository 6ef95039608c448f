"""Reads statements for the gate from a `memprom export`, a mem0 export or a list of observations."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple

from memory_promotion.cli.files.export_format import is_export_line, parse_export_lines
from memory_promotion.cli.files.json_reader import JsonEntry, JsonFile
from memory_promotion.cli.files.record_fields import (
    ID_FIELD_ALIASES,
    add_error_location,
    check_owner,
    encode_canonical_json,
    extract_known_fields,
    normalize_field_name,
)
from memory_promotion.cli.files.record_owners import OwnerResolver
from memory_promotion.domain.errors import InvalidInput
from memory_promotion.domain.expiry import IMPORTED_EXPIRY_KEY
from memory_promotion.domain.fields import Request, Timestamp
from memory_promotion.domain.memories.case_variants import hash_case_variant
from memory_promotion.domain.memory import MemoryClass, Scope, compute_content_hash
from memory_promotion.domain.parsing import parse_model
from memory_promotion.domain.promotion.candidate import check_not_future
from memory_promotion.domain.states import TERMINAL_STATES, State
from memory_promotion.domain.transfer.export_records import SavedExcerpt, SavedMemory
from memory_promotion.schemas.common import OwnerRunIdFields
from memory_promotion.schemas.promotion import Observation
from memory_promotion.schemas.transfer import SavedDirective
from memory_promotion.text.identifiers import find_identifiers, find_units

_TEXT_FIELD_NAMES = ("text", "memory", "content")
_PASSTHROUGH_FIELD_NAMES = (
    "class",
    "scope",
    "confidence",
    "subject",
    "predicate",
    "cardinality",
    "metadata",
    "evidence",
)
_FIELD_ALIASES = (
    ID_FIELD_ALIASES
    | dict.fromkeys(_TEXT_FIELD_NAMES, "text")
    | {name: name for name in (*_PASSTHROUGH_FIELD_NAMES, "pinned", "id", "categories")}
)
_FIELD_ALIASES |= {
    "occurredat": "occurredAt",
    "memoryclass": "class",
    "createdat": "createdAt",
    "updatedat": "updatedAt",
}
# An empty alias drops the field without reporting it as ignored. These fields hold nothing to import.
_FIELD_ALIASES |= {"expirationdate": "expirationDate", "hash": "", "score": "", "structuredattributes": ""}
# Replaces the year 9999, which exports write for a record that never expires and `Timestamp` rejects.
_MAX_EXPIRY = datetime(8999, 1, 1, tzinfo=UTC)
_DATE_ONLY = re.compile(r"[0-9]{4}-?[0-9]{2}-?[0-9]{2}")


class _Expiry(Request):
    expiration_date: Timestamp


class StatementRecord(NamedTuple):
    location: str
    ids: OwnerRunIdFields
    observation: Observation

    @property
    def owner(self) -> tuple[str | None, ...]:
        return self.ids.user_id, self.ids.project_id, self.ids.agent_id, self.observation.scope

    @property
    def content_hash(self) -> str:
        """The key for reusing a gate result. It is case-sensitive if the text has an identifier or a unit."""
        text = self.observation.text
        hash_content = (
            hash_case_variant if find_identifiers(text) or find_units(text) else compute_content_hash
        )
        return hash_content(text, self.observation.subject, self.observation.predicate)


def read_statement_records(
    file: JsonFile, owner_resolver: OwnerResolver, ignored_fields: set[str]
) -> Iterator[StatementRecord | str]:
    """Yield a `StatementRecord` for each record of `file`, or the reason why the record is skipped."""
    for entry in parse_export_lines(file.read_entries(is_memory_record)):
        if isinstance(entry.value, SavedDirective):
            yield "policy or preference"
            continue
        if isinstance(entry.value, SavedExcerpt):
            yield "excerpt"
            continue
        with add_error_location(entry.location):
            is_exported = isinstance(entry.value, SavedMemory)
            fields = (
                _convert_exported_memory(entry.value)
                if is_exported
                else _convert_external_record(entry, owner_resolver, ignored_fields)
            )
            record = fields if isinstance(fields, str) else _parse_statement(entry.location, fields)
            if isinstance(record, StatementRecord):
                owner_resolver.check_access(**dict(record.ids))
        yield record


def is_memory_record(value: dict[str, Any]) -> bool:
    return is_export_line(value) or any(normalize_field_name(key) in _TEXT_FIELD_NAMES for key in value)


class ImportRunIds:
    """Assigns a run id to each owner's statements that have none, so that an import is idempotent.

    The run id is a hash of all those statements. It remains after an erasure, so it is not a hash of only the
    user id, which could be reversed by brute force.
    """

    def __init__(self) -> None:
        self._digests: dict[tuple[str | None, ...], bytes] = {}

    def add_statement(self, statement: StatementRecord) -> None:
        if not statement.ids.run_id:
            owner = statement.owner
            # Omit `pinned` and the expiry, so that a file keeps the run id that earlier releases computed.
            fields = statement.observation.model_dump(exclude_none=True, exclude={"pinned"})
            if metadata := fields.get("metadata"):
                metadata.pop(IMPORTED_EXPIRY_KEY, None)
            content = encode_canonical_json([owner, fields])
            self._digests[owner] = hashlib.sha256(self._digests.get(owner, b"") + content).digest()

    def get_run_id(self, statement: StatementRecord) -> str:
        return statement.ids.run_id or f"import-{self._digests[statement.owner].hex()[:24]}"


def _parse_statement(location: str, fields: dict[str, Any]) -> StatementRecord:
    ids = parse_model(
        OwnerRunIdFields, {name: fields[name] for name in fields if name in ID_FIELD_ALIASES.values()}
    )
    observation = parse_model(
        Observation, {name: fields[name] for name in fields if name not in ID_FIELD_ALIASES.values()}
    )
    has_only_run_id = ids.run_id and not (ids.user_id or ids.project_id)
    check_owner({"scope": "Run"} | fields if has_only_run_id else fields)
    check_not_future(observation.occurred_at, datetime.now(UTC), "occurredAt")
    if observation.cardinality == "one" and not (observation.subject and observation.predicate):
        raise InvalidInput("cardinality", "needs a subject and a predicate")
    is_private = observation.scope.is_private if observation.scope else ids.user_id or not ids.project_id
    if observation.pinned and not is_private:
        raise InvalidInput("pinned", "needs User or Run scope")
    return StatementRecord(location, ids, observation)


def _convert_exported_memory(memory: SavedMemory) -> dict[str, Any] | str:
    """Return the statement fields of an exported memory, or the reason to skip it.

    The original run id is kept, so that the gate rejects the statement if that run has been erased.
    """
    if memory.state in TERMINAL_STATES or memory.state is State.DECAYED:
        return memory.state.lower()
    if memory.expires_at < datetime.now(UTC):
        return "expired"
    # Submitted with a service token, this episode would be promoted without the required review.
    is_project_episode = (memory.scope, memory.memory_class) == (Scope.PROJECT, MemoryClass.EPISODIC)
    if is_project_episode and memory.state is not State.PROMOTED:
        return "unreviewed episode"
    fields = memory.model_dump(mode="json", by_alias=True, exclude_none=True)
    copied_fields = {
        name: fields[name]
        for name in ("text", *_PASSTHROUGH_FIELD_NAMES, *ID_FIELD_ALIASES.values())
        if name in fields
    }
    return copied_fields | {
        "runId": memory.origin_run_id,
        "occurredAt": memory.last_seen_at,
        "evidence": memory.citations[:10],
        # In a wider scope, pinning is a reviewer's decision.
        "pinned": memory.pinned and memory.scope.is_private,
    }


def _convert_external_record(
    entry: JsonEntry, owner_resolver: OwnerResolver, ignored_fields: set[str]
) -> dict[str, Any] | str:
    """Return the statement fields of a mem0 record or a plain observation, or the reason to skip it."""
    wrapper = entry.wrapper or {}
    if wrapper.get("next"):
        ignored_fields.add("next (this is one page of several)")
    ignored_fields.update(name for name in ("relations",) if wrapper.get(name))
    record = {"text": entry.value} if isinstance(entry.value, str) else entry.value
    fields = owner_resolver.resolve_ids(
        extract_known_fields(record, _FIELD_ALIASES, ignored_fields), record, entry.wrapper
    )
    if "text" not in fields:
        raise InvalidInput("text", "is missing. A record needs a `text` or `memory` field")
    expires_at = _parse_expiry(fields.pop("expirationDate")) if "expirationDate" in fields else None
    if expires_at and expires_at <= datetime.now(UTC):
        return "expired"
    if timestamps := [
        timestamp for name in ("updatedAt", "createdAt") if (timestamp := fields.pop(name, None))
    ]:
        fields.setdefault("occurredAt", timestamps[0])
    import_metadata = {"importedId": fields.pop("id", None), "categories": fields.pop("categories", None)}
    import_metadata[IMPORTED_EXPIRY_KEY] = expires_at and expires_at.isoformat()
    # In mem0, a run is a session that several users may share, and their memories outlive it.
    if any(normalize_field_name(key) == "memory" for key in record) and (
        "userId" in fields or "projectId" in fields
    ):
        import_metadata["importedRunId"] = fields.pop("runId", None)
    if isinstance(metadata := fields.get("metadata", {}), dict):
        fields["metadata"] = {name: value for name, value in import_metadata.items() if value} | metadata
        fields.setdefault(
            "class", "Procedural" if metadata.get("memory_type") == "procedural_memory" else "Semantic"
        )
    return fields


def _parse_expiry(value: object) -> datetime:
    """Parse an expiry as mem0 does: a date is inclusive, and a time without an offset is in UTC."""
    text = str(value).strip()
    with suppress(ValueError, OverflowError):
        if _DATE_ONLY.fullmatch(text):
            value = datetime.combine(date.fromisoformat(text), time(), UTC) + timedelta(days=1)
        elif not (timestamp := datetime.fromisoformat(text)).tzinfo:
            value = timestamp.replace(tzinfo=UTC)
    if text.startswith("9999-"):
        value = _MAX_EXPIRY
    return parse_model(_Expiry, {"expirationDate": value}).expiration_date.astimezone(UTC)
