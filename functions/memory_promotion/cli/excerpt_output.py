"""Prints excerpts, and what a request to forget has withdrawn."""

from collections.abc import Sequence
from typing import TYPE_CHECKING
from uuid import UUID

from memory_promotion.cli.terminal import print_section

if TYPE_CHECKING:
    from memory_promotion.domain.excerpts.models import Excerpt, ExcerptHit, Withdrawn


def print_excerpts(hits: Sequence[ExcerptHit]) -> None:
    """Print one row for each hit, followed by one for each of its context and correction excerpts."""
    rows = []
    for hit in hits:
        rows.append(_build_excerpt_table_row(f"{hit.score:.2f}", "match", hit))
        rows += [_build_excerpt_table_row("", "context", excerpt) for excerpt in hit.context]
        rows += [_build_excerpt_table_row("", "correction", excerpt) for excerpt in hit.corrections]
    print_section("Excerpts", ("SCORE", "KIND", "DATE", "SPEAKER", "TEXT"), rows)


def list_withdrawn_rows(withdrawn: Withdrawn) -> list[tuple[str, UUID]]:
    memory_rows = [("memory", memory_id) for memory_id in withdrawn.memory_ids]
    return memory_rows + [("excerpt", excerpt_id) for excerpt_id in withdrawn.excerpt_ids]


def _build_excerpt_table_row(score: str, kind: str, excerpt: Excerpt) -> tuple[object, ...]:
    # The role comes first, so that a message's `name` cannot be mistaken for a role.
    speaker = f"{excerpt.role} ({excerpt.speaker})" if excerpt.speaker else excerpt.role
    label = f"{kind}, outdated" if excerpt.outdated else kind
    return score, label, excerpt.occurred_at.date(), speaker, excerpt.text
