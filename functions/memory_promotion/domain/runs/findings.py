"""Deduplicates the findings of one trace."""

from collections.abc import Sequence

from memory_promotion.domain.memories.case_variants import hash_case_variant
from memory_promotion.domain.trace import Finding


def deduplicate_findings(findings: Sequence[Finding]) -> list[Finding]:
    """Keep the last occurrence of each statement, since the later of two values supersedes the earlier."""
    last_findings: dict[str, Finding] = {}
    for finding in reversed(findings):
        last_findings.setdefault(hash_case_variant(finding.text), finding)
    return list(reversed(last_findings.values()))
