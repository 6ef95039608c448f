"""The states of a memory, and the transitions between them."""

from enum import StrEnum

from memory_promotion.domain.errors import Conflict


class State(StrEnum):
    OBSERVED = "Observed"
    CANDIDATE = "Candidate"
    CLASSIFIED = "Classified"
    EVIDENCE_CHECKED = "EvidenceChecked"
    IN_REVIEW = "InReview"
    PROMOTED = "Promoted"
    REINFORCED = "Reinforced"
    DECAYED = "Decayed"
    SUPERSEDED = "Superseded"
    REVOKED = "Revoked"
    ARCHIVED = "Archived"
    DELETED = "Deleted"


class Trigger(StrEnum):
    OBSERVATION_ACCEPTED = "ObservationAccepted"
    CLASSIFY = "Classify"
    CLASS_QUESTIONED = "ClassQuestioned"
    DISCARD = "ClassDiscardOrTemporaryExpired"
    EVIDENCE_CHECK = "EvidenceCheck"
    POLICY_REQUIRES_REVIEW = "PolicyRequiresReview"
    POLICY_AUTO_PROMOTE = "PolicyAutoPromote"
    USER_CONFIRMED = "UserConfirmed"
    REVIEW_APPROVED = "ReviewApproved"
    REVIEW_REJECTED = "ReviewRejected"
    REVIEW_TIMED_OUT = "ReviewTimedOut"
    REVIEW_WITHDRAWN = "ReviewWithdrawn"
    REOPEN = "Reopen"
    DOUBT = "Doubt"
    DOUBT_EXPIRED = "DoubtExpired"
    USED_SUCCESSFULLY = "UsedSuccessfully"
    REINFORCEMENT_RECORDED = "ReinforcementRecorded"
    UNUSED_PAST_WINDOW = "UnusedPastWindow"
    SUPERSEDE = "Supersede"
    RESTORE = "Restore"
    REVOKE = "Revoke"
    ARCHIVE = "Archive"
    FORGET = "Forget"
    RETENTION_PASSED = "RetentionPassed"
    ERASE = "Erase"


TERMINAL_STATES = frozenset({State.SUPERSEDED, State.REVOKED, State.ARCHIVED, State.DELETED})
_LIVE_STATES = frozenset(State) - TERMINAL_STATES - {State.OBSERVED}
RESTORABLE_STATES = frozenset({State.SUPERSEDED, State.DECAYED})
_UNDECIDED_STATES = frozenset({State.EVIDENCE_CHECKED, State.IN_REVIEW})

TRANSITIONS: dict[Trigger, tuple[frozenset[State] | set[State], State]] = {
    Trigger.OBSERVATION_ACCEPTED: ({State.OBSERVED}, State.CANDIDATE),
    Trigger.CLASSIFY: ({State.CANDIDATE, State.CLASSIFIED}, State.CLASSIFIED),
    Trigger.CLASS_QUESTIONED: ({State.CLASSIFIED}, State.CANDIDATE),
    Trigger.DISCARD: ({State.CLASSIFIED}, State.DELETED),
    Trigger.EVIDENCE_CHECK: ({State.CLASSIFIED}, State.EVIDENCE_CHECKED),
    Trigger.POLICY_REQUIRES_REVIEW: ({State.EVIDENCE_CHECKED}, State.IN_REVIEW),
    Trigger.POLICY_AUTO_PROMOTE: (_UNDECIDED_STATES, State.PROMOTED),
    Trigger.USER_CONFIRMED: (_UNDECIDED_STATES | {State.PROMOTED}, State.PROMOTED),
    Trigger.REVIEW_APPROVED: (_UNDECIDED_STATES, State.PROMOTED),
    Trigger.REVIEW_REJECTED: ({State.IN_REVIEW}, State.ARCHIVED),
    Trigger.REVIEW_TIMED_OUT: ({State.IN_REVIEW}, State.ARCHIVED),
    Trigger.REVIEW_WITHDRAWN: ({State.IN_REVIEW}, State.EVIDENCE_CHECKED),
    Trigger.REOPEN: ({State.ARCHIVED}, State.IN_REVIEW),
    Trigger.DOUBT: ({State.EVIDENCE_CHECKED, State.PROMOTED}, State.IN_REVIEW),
    Trigger.DOUBT_EXPIRED: ({State.IN_REVIEW}, State.PROMOTED),
    Trigger.USED_SUCCESSFULLY: ({State.PROMOTED}, State.REINFORCED),
    Trigger.REINFORCEMENT_RECORDED: ({State.REINFORCED}, State.PROMOTED),
    Trigger.UNUSED_PAST_WINDOW: ({State.EVIDENCE_CHECKED, State.PROMOTED}, State.DECAYED),
    Trigger.SUPERSEDE: (_UNDECIDED_STATES | {State.PROMOTED, State.DECAYED}, State.SUPERSEDED),
    Trigger.RESTORE: (RESTORABLE_STATES, State.EVIDENCE_CHECKED),
    Trigger.REVOKE: (_LIVE_STATES | {State.SUPERSEDED}, State.REVOKED),
    Trigger.ARCHIVE: (_LIVE_STATES - {State.IN_REVIEW}, State.ARCHIVED),
    Trigger.FORGET: (_LIVE_STATES | {State.SUPERSEDED}, State.ARCHIVED),
    Trigger.RETENTION_PASSED: (TERMINAL_STATES - {State.DELETED}, State.DELETED),
    Trigger.ERASE: (_LIVE_STATES | TERMINAL_STATES, State.DELETED),
}


def get_next_state(state: State, trigger: Trigger) -> State:
    source_states, target_state = TRANSITIONS[trigger]
    if state not in source_states:
        state_names = ", ".join(sorted(source_states))
        raise Conflict(f"The memory is {state}, and {trigger} applies only to {state_names}.")
    return target_state
