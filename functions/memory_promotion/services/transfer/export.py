"""Exports the memories, with their history, and the excerpts of a tenant or a user, one page at a time."""

import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from uuid import NIL, UUID

from pydantic_core import to_json

from memory_promotion.domain.errors import InvalidInput, StorageFault
from memory_promotion.domain.excerpts.speakers import is_verified_speaker
from memory_promotion.domain.identity import Access, Principal
from memory_promotion.domain.transfer.export_records import (
    MAX_PART_COUNT,
    MAX_TOTAL_PART_BYTES,
    SavedExcerpt,
    SavedMemory,
)
from memory_promotion.repositories.transfer import (
    PART_KINDS,
    ExcerptCursor,
    ExportedMemory,
    ExportedPart,
    TransferRepository,
)
from memory_promotion.schemas.transfer import BackupPage, BackupRequest
from memory_promotion.services.id_checks import check_id_padding
from memory_promotion.services.maintenance.integrity_checks import READ_CONCURRENCY
from memory_promotion.services.ports import Ports
from memory_promotion.services.privacy.subject_records import MAX_PAGE_BYTES, PAGE_TIMEOUT_SECONDS

# Most memories have fewer parts of each kind than this, and so need no further database call.
INITIAL_PART_LIMIT = 10
_CURSOR_TIME_FORMAT = "%Y%m%dT%H%M%S.%f"


def export_backup_page(ports: Ports, principal: Principal, request: BackupRequest) -> BackupPage:
    access = principal.get_admin_access()
    if request.cursor is None:
        check_id_padding(ports, access.tenant_id, "user", request.user_id, "userId")
    page = BackupPage(items=[])
    byte_count = 0
    deadline = time.monotonic() + PAGE_TIMEOUT_SECONDS
    last_cursor: UUID | ExcerptCursor | None = None
    with ThreadPoolExecutor(READ_CONCURRENCY) as executor:
        for record, cursor in _read_records(ports, access, request, executor):
            byte_count += len(to_json(record))
            if last_cursor and (byte_count > MAX_PAGE_BYTES or time.monotonic() > deadline):
                page.next_cursor = _format_cursor(last_cursor)
                break
            if isinstance(record, SavedMemory):
                page.items.append(record)
            else:
                page.excerpts.append(record)
            last_cursor = cursor
    return page


def _read_records(
    ports: Ports, access: Access, request: BackupRequest, executor: ThreadPoolExecutor
) -> Iterator[tuple[SavedMemory | SavedExcerpt, UUID | ExcerptCursor]]:
    """Yield the memories and then the excerpts that follow `request.cursor`, each with its own cursor."""
    cursor = NIL if request.cursor is None else _parse_cursor(request.cursor)
    if isinstance(cursor, UUID) and request.only != "excerpts":
        for memory in _MemoryReader(ports, access, request.user_id, executor).read_memories(cursor):
            yield memory, memory.memory_id
    if request.only != "memories":
        repository = TransferRepository(ports.database, access)
        excerpt_cursor = None if isinstance(cursor, UUID) else cursor
        while rows := repository.list_exported_excerpts(request.user_id, excerpt_cursor):
            yield from (
                (row.excerpt, row.cursor)
                for row in rows
                if not row.has_other_speakers or is_verified_speaker(row.excerpt.speaker, request.user_id)
            )
            excerpt_cursor = rows[-1].cursor


def _format_cursor(cursor: UUID | ExcerptCursor) -> str:
    if isinstance(cursor, UUID):
        return str(cursor)
    received_at, document_id = cursor
    return f"{received_at.astimezone(UTC):{_CURSOR_TIME_FORMAT}}_{document_id}"


def _parse_cursor(cursor: str) -> UUID | ExcerptCursor:
    try:
        if match := re.fullmatch(r"([0-9T.]+)_([0-9]{1,18})", cursor):
            return datetime.strptime(match[1], _CURSOR_TIME_FORMAT).replace(tzinfo=UTC), int(match[2])
        return UUID(cursor)
    except ValueError as error:
        raise InvalidInput("cursor", "must be the nextCursor of an earlier page") from error


class _MemoryReader:
    def __init__(
        self, ports: Ports, access: Access, user_id: str | None, executor: ThreadPoolExecutor
    ) -> None:
        self._artifacts = ports.artifacts
        self._repository = TransferRepository(ports.database, access)
        self._user_id = user_id
        self._executor = executor

    def read_memories(self, after_memory_id: UUID) -> Iterator[SavedMemory]:
        while memories := self._repository.list_exported_memories(
            self._user_id, after_memory_id, INITIAL_PART_LIMIT
        ):
            yield from map(self._read_memory, memories)
            after_memory_id = memories[-1].memory_id

    def _read_memory(self, memory: ExportedMemory) -> SavedMemory:
        if memory.text is None:
            # The memory's search document is missing. The artifact store has the same text.
            memory.text = self._read_texts([memory.summary_ref])[memory.summary_ref]
        parts_by_kind = {}
        is_abridged = False
        for kind in PART_KINDS:
            parts, has_more = self._read_parts(memory, kind)
            parts_by_kind[kind] = parts[::-1]
            is_abridged |= has_more
        return memory.build_saved_memory(parts_by_kind, is_abridged)

    def _read_parts(self, memory: ExportedMemory, kind: str) -> tuple[list[ExportedPart], bool]:
        """Return the parts, newest first, and whether MAX_PART_COUNT or MAX_TOTAL_PART_BYTES omitted any."""
        # Deduplicate by key: a concurrent insert shifts parts that were already read into the next page.
        parts_by_key: dict[str | int, ExportedPart] = {}
        page = memory.initial_parts[kind]
        read_count = 0
        byte_count = 0
        while page:
            texts = self._read_texts([part.text_ref for part in page if part.text_ref])
            for part in page:
                if part.text_ref and (text := texts[part.text_ref]) and text != memory.text:
                    part.set_text(text)
                byte_count += part.count_json_bytes()
                if len(parts_by_key) == MAX_PART_COUNT or byte_count > MAX_TOTAL_PART_BYTES:
                    return list(parts_by_key.values()), True
                parts_by_key[part.key] = part
            read_count += len(page)
            if read_count < INITIAL_PART_LIMIT:
                break
            page = self._repository.list_exported_parts(
                self._user_id, memory, kind, offset=read_count, limit=MAX_PART_COUNT + 1
            )
        return list(parts_by_key.values()), False

    def _read_texts(self, refs: list[str]) -> dict[str, str]:
        contents = list(self._executor.map(self._artifacts.get_object, refs))
        texts = {}
        for ref, content in zip(refs, contents, strict=True):
            if content is None:
                raise StorageFault(
                    f"{ref} is missing from the artifact store. "
                    "Export again and, if this recurs, run `memprom verify`."
                )
            texts[ref] = content.decode()
        return texts
