"""Expires memories. Each transition starts a new expiry period, so a repeated sweep changes nothing."""

from memory_promotion.domain.change_set import ChangeSet
from memory_promotion.domain.expiry import compute_expiry
from memory_promotion.domain.memory import MemoryItem, Reason
from memory_promotion.domain.review import decisions
from memory_promotion.domain.states import State, Trigger


def apply_expiry(memory: MemoryItem, changes: ChangeSet) -> None:
    expires_at = compute_expiry(memory, changes.settings)
    if memory.review_deadline and memory.review_deadline <= changes.now:
        decisions.apply_review_timeout(memory, changes)
    elif expires_at <= changes.now:
        changes.apply_transition(memory, *_get_expiry_transition(memory))
    elif expires_at != memory.expires_at:
        # The tenant has changed an expiry setting since `memory.expires_at` was computed.
        changes.add_audit_record(memory, "ExpiryChanged")
        memory.expires_at = expires_at


def _get_expiry_transition(memory: MemoryItem) -> tuple[Trigger, Reason | None]:
    match memory.state:
        case State.CLASSIFIED:
            return Trigger.DISCARD, Reason.EXPIRED
        case State.CANDIDATE:
            return Trigger.ARCHIVE, Reason.EXPIRED
        case State.PROMOTED | State.EVIDENCE_CHECKED:
            return Trigger.UNUSED_PAST_WINDOW, Reason.DECAYED
        case State.DECAYED:
            return Trigger.ARCHIVE, Reason.DECAYED
        case _:
            # `end_reason` is kept, so that the gate still rejects content that was rejected or revoked.
            return Trigger.RETENTION_PASSED, memory.end_reason
