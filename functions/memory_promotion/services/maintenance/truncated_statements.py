"""Replaces the statements that the rules of release 0.1.0 truncated, by extracting their trace again."""

from dataclasses import replace

from memory_promotion.domain.errors import ModelFault
from memory_promotion.domain.identity import Access
from memory_promotion.domain.trace import Finding, Trace, TraceRecord, apply_default_time
from memory_promotion.repositories.runs import RunRepository, StoredStatement
from memory_promotion.services.ports import Ports
from memory_promotion.services.promotion.gate import gate_candidates
from memory_promotion.services.promotion.relation_detection import RelationDetector
from memory_promotion.services.runs.candidates import CandidateBuilder
from memory_promotion.services.runs.resubmission import retract_memory

_RELEASED_RULES_VERSION = "rules-4"


def replace_truncated_statements(ports: Ports, access: Access, record: TraceRecord, trace: Trace) -> int:
    """Replace the run's truncated statements with complete ones, and return their count. Idempotent."""
    statements = RunRepository(ports.database, access).list_statements_by_version(_RELEASED_RULES_VERSION)
    if not statements:
        return 0
    ports = replace(ports, model=ports.create_rule_based_model())
    trace = apply_default_time(trace, record)
    try:
        findings = ports.model.extract(trace, 0).statements
    except ModelFault:
        # A chat that was extracted in increments can exceed the statement limit of a single extraction.
        return 0
    builder = CandidateBuilder(ports, access, trace, record)
    replaced_count = 0
    for statement in statements:
        if finding := _find_complete_statement(statement, findings):
            candidates = [builder.build_candidate(finding)]
            gate_candidates(
                ports, access, candidates, RelationDetector(ports, candidates, is_background=False)
            )
            retract_memory(ports, access, statement.memory_id)
            replaced_count += 1
    return replaced_count


def _find_complete_statement(statement: StoredStatement, findings: list[Finding]) -> Finding | None:
    if any(finding.text == statement.text for finding in findings):
        return None
    message_indexes = {quote.message for quote in statement.quotes}
    return next(
        (
            finding
            for finding in findings
            if finding.text.startswith(statement.text.rstrip("."))
            and len(finding.text) > len(statement.text) + 1
            and message_indexes.intersection(quote.message for quote in finding.quotes)
        ),
        None,
    )
