"""Prevents the import of an edited file from restoring text that was erased since its first import."""

from collections.abc import Callable
from itertools import compress

from memory_promotion.domain.gate_results import ERASED_RESULT, GateResult
from memory_promotion.domain.identity import Access
from memory_promotion.domain.promotion.candidate import Candidate
from memory_promotion.domain.promotion.erased_text import has_erased_statement, remove_erased_text
from memory_promotion.domain.promotion.file_imports import is_content_run_id
from memory_promotion.domain.trace import Turn
from memory_promotion.repositories.promotion import PromotionRepository
from memory_promotion.schemas.promotion import Observation
from memory_promotion.services.ports import Ports


def gate_imported_candidates(
    ports: Ports,
    access: Access,
    observations: list[Observation],
    candidates: list[Candidate],
    gate_batch: Callable[[list[Candidate]], list[GateResult]],
) -> list[GateResult]:
    """Gate `candidates` with `gate_batch`, and return `ERASED_RESULT` for those that an erasure covers.

    `observations` has the observation of each candidate. An erasure covers one that repeats an erased
    statement, or whose `occurred_at` is missing or earlier than the latest erasure of its owner.
    """
    erased_at, filtered_runs = PromotionRepository(ports.database, access).load_import_erasures()
    unerased_flags = [
        (not erased_at or bool(observation.occurred_at and observation.occurred_at >= erased_at))
        and not any(has_erased_statement(observation.text, run) for run in filtered_runs)
        for observation in observations
    ]
    results = iter(gate_batch(list(compress(candidates, unerased_flags))) if any(unerased_flags) else ())
    return [next(results) if is_unerased else ERASED_RESULT for is_unerased in unerased_flags]


def remove_text_erased_from_files(ports: Ports, access: Access, turns: list[Turn]) -> list[Turn]:
    """Apply the erasure filters of the owner's earlier files, since an edited file gets a new run id."""
    if is_content_run_id(access.run_id):
        for run in PromotionRepository(ports.database, access).load_import_erasures().filtered_runs:
            turns = remove_erased_text(turns, run)
    return turns
