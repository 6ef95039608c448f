"""Iterates over a subject's stored records to count them, export them or search them for a phrase."""

import json
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic.alias_generators import to_camel
from pydantic_core import to_json

from memory_promotion.domain.identity import Access, Principal
from memory_promotion.domain.privacy.erasure import TENANT_ERASURE_SUBJECT, ErasureSubject
from memory_promotion.domain.privacy.mentions import find_mention
from memory_promotion.domain.privacy.third_parties import withhold_third_party_data
from memory_promotion.repositories.privacy.subject_records import SubjectRecord, SubjectRecordRepository
from memory_promotion.schemas.common import Page
from memory_promotion.schemas.privacy import (
    START_CURSOR,
    Counts,
    Export,
    Exported,
    ExportRequest,
    Mention,
    MentionsRequest,
    RecordCursor,
    decode_cursor,
    encode_cursor,
)
from memory_promotion.services.id_checks import check_id_padding
from memory_promotion.services.job_runner import run_until_timeout
from memory_promotion.services.ports import Ports
from memory_promotion.text.phrase_search import compile_phrase

RUN_BATCH_SIZE = 2_000
# A response is limited to 29 seconds and 6 MB, and Lambda escapes it as a string in another JSON document.
PAGE_TIMEOUT_SECONDS = 10
MAX_PAGE_BYTES = 2_500_000
MENTIONS_PER_PAGE = 500

RECORD_STORES = [
    name for name in Counts.model_fields if name not in ("artifacts", "attributions", "settings")
]
STORES_WITH_ARTIFACTS = ("sightings", "traces", "skill_drafts", "sources")
_STORES_WITH_TEXT = (
    "memories",
    "excerpts",
    "sightings",
    "decisions",
    "traces",
    "sources",
    "preferences",
    "policies",
)


def count_records_with_timeout(ports: Ports, access: Access, subject: ErasureSubject) -> tuple[Counts, bool]:
    """Return the counts, and whether they are partial because `PAGE_TIMEOUT_SECONDS` passed first."""
    counts_by_store: Counter[str] = Counter()
    pages = count_records_by_page(ports, access, subject, counts_by_store)
    is_partial = run_until_timeout(pages, PAGE_TIMEOUT_SECONDS)
    return build_counts(counts_by_store), is_partial


def has_unerased_records(ports: Ports, access: Access, subject: ErasureSubject) -> bool:
    counts_by_store: Counter[str] = Counter()
    for _ in count_records_by_page(ports, access, subject, counts_by_store):
        if counts_by_store:
            break
    return bool(counts_by_store)


def count_records_by_page(
    ports: Ports,
    access: Access,
    subject: ErasureSubject,
    counts_by_store: Counter[str],
    after_run_id: str = "",
) -> Iterator[str]:
    """Add each page's counts to `counts_by_store`. Yield the next `after_run_id` between two pages."""
    repository = SubjectRecordRepository(ports.database, access)
    while True:
        page = repository.count_records(subject, after_run_id, RUN_BATCH_SIZE)
        counts_by_store.update(page.counts_by_store)
        if page.last_run_id is None:
            return
        after_run_id = page.last_run_id
        yield after_run_id


def build_counts(counts_by_store: Counter[str]) -> Counts:
    return Counts(**counts_by_store, artifacts=sum(counts_by_store[store] for store in STORES_WITH_ARTIFACTS))


def export_user_data(ports: Ports, principal: Principal, request: ExportRequest) -> Export:
    access = principal.get_admin_access()
    subject = ErasureSubject(kind="user", targets=[request.user_id])
    cursor = decode_cursor(request.cursor)
    deadline = time.monotonic() + PAGE_TIMEOUT_SECONDS
    page = Export(items=[], counts=None)
    byte_count = 0
    if cursor == START_CURSOR:
        check_id_padding(ports, access.tenant_id, "user", request.user_id, "userId")
        page.counts, page.partly_counted = count_records_with_timeout(ports, access, subject)
    for record in iterate_records(ports, access, subject, RECORD_STORES, cursor):
        fields = _load_all_fields(ports, access, record)
        exported_fields = _convert_field_names(
            withhold_third_party_data(record.store, fields, request.user_id)
        )
        byte_count += len(to_json(exported_fields))
        if page.items and (byte_count > MAX_PAGE_BYTES or time.monotonic() > deadline):
            page.next_cursor = encode_cursor(cursor)
            break
        page.items.append(Exported(store=to_camel(record.store), **exported_fields))
        cursor = record.cursor
    return page


def find_mentions(ports: Ports, principal: Principal, request: MentionsRequest) -> Page[Mention]:
    page = Page[Mention](items=[])
    deadline = time.monotonic() + PAGE_TIMEOUT_SECONDS
    access = principal.get_admin_access()
    pattern = compile_phrase(request.phrase)
    cursor = decode_cursor(request.cursor)
    for record in iterate_records(ports, access, TENANT_ERASURE_SUBJECT, _STORES_WITH_TEXT, cursor):
        if snippet := find_mention(_load_all_fields(ports, access, record), pattern):
            fields = record.fields | {"run_id": record.run_id}
            page.items.append(Mention(**fields, store=record.store, excerpt=snippet))
        if len(page.items) == MENTIONS_PER_PAGE or time.monotonic() > deadline:
            page.next_cursor = encode_cursor(record.cursor)
            break
    return page


def iterate_records(
    ports: Ports, access: Access, subject: ErasureSubject, stores: Sequence[str], cursor: RecordCursor
) -> Iterator[SubjectRecord]:
    repository = SubjectRecordRepository(ports.database, access)
    while records := repository.list_records(subject, stores, cursor):
        yield from (record for record in records if record.fields)
        cursor = records[-1].cursor


def _load_all_fields(ports: Ports, access: Access, record: SubjectRecord) -> dict[str, Any]:
    """Return `record.fields` with a memory's citation quotes, or with the content of the artifact."""
    if record.store == "memories":
        repository = SubjectRecordRepository(ports.database, access)
        quotes = repository.list_citation_quotes(record.citing_memory_id) if record.citing_memory_id else ()
        return record.fields | {"citations": list(quotes)}
    content = ports.artifacts.get_object(record.artifact_ref) if record.artifact_ref else None
    if content is None:
        return record.fields
    if record.store == "traces":
        return record.fields | {"content": json.loads(content)}
    return record.fields | {"text": content.decode()}


def _convert_field_names(fields: dict[str, Any]) -> dict[str, Any]:
    """Return `fields` with the camelCase names that the API uses."""
    return {"class" if name == "memory_class" else to_camel(name): value for name, value in fields.items()}
