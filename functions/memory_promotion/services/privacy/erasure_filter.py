"""Removes the text of erased memories from the quotes, metadata and later writes of one run."""

from collections.abc import Iterator
from uuid import NIL, UUID

from pydantic import ValidationError

from memory_promotion.domain.change_set import ChangeSet
from memory_promotion.domain.excerpts.forget_rules import get_topic_keys
from memory_promotion.domain.identity import Access
from memory_promotion.domain.memory import Reason
from memory_promotion.domain.privacy.erasure import ErasureSubject
from memory_promotion.domain.promotion.erased_text import (
    ErasedStatement,
    ErasedTextMatcher,
    build_erasure_filter,
)
from memory_promotion.domain.trace import Trace
from memory_promotion.repositories.privacy.erasure_filter import (
    ErasedAnnotations,
    ErasedStatementRow,
    ErasureFilterRepository,
    SightingAnnotations,
)
from memory_promotion.repositories.privacy.subject_records import SubjectRecordRepository
from memory_promotion.services.ports import Ports
from memory_promotion.services.transaction import create_change_set, run_transaction


def install_erasure_filter(
    ports: Ports, access: Access, erasure_id: UUID, subject: ErasureSubject, run_id: str
) -> None:
    """Store the run's erasure filter, and remove the erased text from the run's quotes and metadata.

    Idempotent. Call this before deleting the run's traces, from which the filter is built.
    """
    repository = ErasureFilterRepository(ports.database, access)
    if not (content := repository.load_erased_statements(erasure_id, subject, run_id)):
        return
    run, trace_refs, statement_rows = content
    statements = [_read_erased_statement(ports, row) for row in statement_rows]
    topic_keys = {key for statement in statements for text in statement.texts for key in get_topic_keys(text)}
    retained_keys = repository.find_retained_term_keys(subject, run_id, topic_keys)
    erasure_filter = build_erasure_filter(
        run, statements, set(_read_user_texts(ports, trace_refs)), retained_keys
    )

    matcher = ErasedTextMatcher(erasure_filter, run.run_key)
    erased_ids = set(subject.targets)
    after_memory_id = NIL
    while sightings := repository.list_run_annotations(run_id, after_memory_id):
        erased_annotations = []
        for sighting in sightings:
            # Keep the quotes of the erased memories, because a retry builds the filter from them again.
            if str(sighting.memory_id) in erased_ids:
                continue
            if annotations := _find_erased_annotations(ports, access, sighting, matcher):
                erased_annotations.append(annotations)
            if matcher.filter_metadata(sighting.metadata) != sighting.metadata:
                _remove_erased_metadata(ports, access, erasure_id, sighting.memory_id, matcher)
        repository.delete_run_annotations(erasure_id, run_id, erased_annotations)
        after_memory_id = sightings[-1].memory_id
    repository.store_erasure_filter(erasure_id, run, erasure_filter)


def _find_erased_annotations(
    ports: Ports, access: Access, sighting: SightingAnnotations, matcher: ErasedTextMatcher
) -> ErasedAnnotations | None:
    quotes = [quote for quote in sighting.quotes if matcher.has_erased_text(quote.text)]
    citation_quotes: list[str] = []
    if sighting.has_citation_quotes:
        stored_quotes = SubjectRecordRepository(ports.database, access).list_citation_quotes(
            str(sighting.memory_id)
        )
        citation_quotes = list(filter(matcher.has_erased_text, stored_quotes))
    entries = [{key: value} for metadata in sighting.other_metadata for key, value in metadata.items()]
    erased_entries = [entry for entry in entries if not matcher.filter_metadata(entry)]
    if not (quotes or citation_quotes or erased_entries):
        return None
    return ErasedAnnotations(
        memory_id=sighting.memory_id,
        quotes=quotes,
        citation_quotes=citation_quotes,
        metadata_entries=erased_entries,
    )


def _remove_erased_metadata(
    ports: Ports, access: Access, erasure_id: UUID, memory_id: UUID, matcher: ErasedTextMatcher
) -> None:
    """Remove the entries that `matcher` matches from a memory's metadata.

    The commit changes the memory's `version`, so that no concurrent writer can restore the old metadata.
    """

    def build_changes() -> tuple[ChangeSet, None]:
        snapshot = ErasureFilterRepository(ports.database, access).load_retained_memory(erasure_id, memory_id)
        changes = create_change_set(ports, access, snapshot)
        if memory := changes.loaded_memories.get(memory_id):
            changes.add_audit_record(memory, "MetadataErased", reason=Reason.ERASED)
            memory.metadata = matcher.filter_metadata(memory.metadata)
        return changes, None

    run_transaction(ports, access, build_changes)


def _read_erased_statement(ports: Ports, row: ErasedStatementRow) -> ErasedStatement:
    artifact = ports.artifacts.get_object(row.wording_ref) if row.wording_ref else None
    texts = [text for text in (row.text, artifact.decode() if artifact else None) if text]
    return ErasedStatement(texts, [quote.text for quote in row.quotes])


def _read_user_texts(ports: Ports, trace_refs: list[str]) -> Iterator[str]:
    for trace_ref in trace_refs:
        try:
            trace = Trace.model_validate_json(ports.artifacts.get_object(trace_ref) or b"")
        except ValidationError:
            # An earlier attempt has deleted the trace, or it is damaged. Neither may block the erasure.
            continue
        yield from (turn.text for turn in trace.turns if turn.role == "user")
