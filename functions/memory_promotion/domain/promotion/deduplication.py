"""Merges a duplicate candidate into the live memory that it restates."""

from memory_promotion.domain.memory import MemoryClass, MemoryItem, Scope
from memory_promotion.domain.promotion.candidate import Candidate
from memory_promotion.domain.promotion.supersession import Precedence
from memory_promotion.domain.settings import TenantSettings

_NON_DURABLE_CLASSES = (None, MemoryClass.TEMPORARY)


def can_extend_supersession(memory: MemoryItem, candidate: Candidate) -> bool:
    """Return whether `candidate` may add to the memories that `memory` supersedes.

    A promotion or a review also covers that set of memories. So it can grow only in `User` or `Run` scope
    and, after promotion or confirmation, only by a statement of the memory's user.
    """
    is_promoted_or_confirmed = Precedence.from_memory(memory) or memory.user_confirmed
    return memory.scope.is_private and (_is_stated_by_user(memory, candidate) or not is_promoted_or_confirmed)


def has_precedence(candidate: Candidate, memory: MemoryItem) -> bool:
    """Return whether the candidate's caller has at least the precedence of whoever promoted `memory`."""
    match Precedence.from_memory(memory):
        case Precedence.UNPROMOTED:
            return True
        case Precedence.AUTO_PROMOTED:
            return memory.scope.is_private or candidate.from_service
        case Precedence.ACCEPTED:
            return memory.scope is Scope.USER and _is_stated_by_user(memory, candidate)


def _is_stated_by_user(memory: MemoryItem, candidate: Candidate) -> bool:
    return candidate.user_confirmed or (candidate.user_said and memory.scope is Scope.USER)


def is_reclassification_needed(memory: MemoryItem, candidate: Candidate) -> bool:
    """Return whether `candidate` has no class, and restates a memory that a caller marked `Temporary`.

    What is temporary for one caller may be a durable fact for another, so the classifier decides.
    """
    is_temporary_by_caller = memory.memory_class is MemoryClass.TEMPORARY and not memory.classifier_version
    return is_temporary_by_caller and candidate.memory_class is None


def merge_candidate(memory: MemoryItem, candidate: Candidate, settings: TenantSettings) -> None:
    """Merge the class, confidence, pin and confirmation of `candidate` into `memory`.

    `from_service` exempts a `Project` episode from review. So it is set only if a service states the whole
    memory, with the same class and a confidence of at least `hold_below`. It is cleared if another caller
    supplies the class or that confidence.
    """
    is_fully_stated = memory.from_service or _has_all_memory_fields(memory, candidate)
    if memory.memory_class in _NON_DURABLE_CLASSES and candidate.memory_class not in _NON_DURABLE_CLASSES:
        memory.memory_class = candidate.memory_class
        memory.from_service = False
    if memory.confidence < settings.hold_below <= candidate.confidence and not Precedence.from_memory(memory):
        memory.from_service = False
    is_same_claim = candidate.memory_class is memory.memory_class and is_fully_stated
    if candidate.from_service and is_same_claim and candidate.confidence >= settings.hold_below:
        memory.from_service = True
    memory.pinned |= candidate.pinned
    memory.user_confirmed |= candidate.user_confirmed
    if has_precedence(candidate, memory):
        memory.confidence = max(memory.confidence, candidate.confidence)


def apply_reconfirmation(memory: MemoryItem, candidate: Candidate, settings: TenantSettings) -> None:
    """Count `candidate`, from a new run, as a reconfirmation of `memory`.

    If `has_precedence` is true, also update the timestamps and `user_said`, and raise the confidence of a
    private memory to `hold_below`.
    """
    memory.reconfirmations += 1
    if not has_precedence(candidate, memory):
        return
    memory.occurred_at = min(memory.occurred_at, candidate.occurred_at)
    if candidate.occurred_at >= memory.last_seen_at:
        memory.last_seen_at = candidate.occurred_at
        memory.user_said = candidate.user_said
    if memory.scope.is_private:
        # A second run's statement releases a held memory.
        memory.confidence = max(memory.confidence, settings.hold_below)


def _has_all_memory_fields(memory: MemoryItem, candidate: Candidate) -> bool:
    """Return whether `candidate` has every `supersedes`, `cardinality` and metadata value of `memory`."""
    return (
        memory.supersedes in (None, candidate.supersedes)
        and memory.cardinality in (None, candidate.cardinality)
        and memory.metadata.items() <= candidate.metadata.items()
    )
