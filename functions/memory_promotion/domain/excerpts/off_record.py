"""Removes private text from a conversation before anything of it is stored."""

from typing import NamedTuple

from memory_promotion.domain.excerpts.private_turns import PrivateTurns
from memory_promotion.domain.excerpts.redaction import clear_text, drop_empty_turns, remove_sentences
from memory_promotion.domain.trace import Turn, digest_turn_text
from memory_promotion.text.cues.forget_phrases import ForgetTarget, parse_forget_phrase
from memory_promotion.text.cues.privacy_markers import (
    ON_RECORD_PATTERN,
    Coverage,
    remove_private_blocks,
    split_off_record,
)
from memory_promotion.text.sentences import split_sentences
from memory_promotion.text.terms import extract_terms

# The limit on `PrivateTurns.digests`. It bounds the size of the run's row, which stores them.
_MAX_PRIVATE_DIGESTS = 200
_MAX_REQUEST_LENGTH = 200

# The terms of the privacy markers themselves, which `_remove_repetitions` does not treat as private.
_MARKER_TERMS = frozenset(
    extract_terms("off the record off-the-record private please keep can say tell something let's go")
)


class _FilteredTurns(NamedTuple):
    # One turn per original turn. A turn without private text is the original object, not a copy.
    turns: list[Turn]
    is_off_record_at_end: bool
    private_turns: PrivateTurns


class PublicConversation(NamedTuple):
    turns: list[Turn]
    # Stored for the run's next trace. None if the run has had no private turn.
    private_turns: PrivateTurns | None


def remove_private_text(text: str) -> str:
    """Return `text` without its `<private>` blocks and its off-the-record sentences."""
    return split_off_record(remove_private_blocks(text)).public_text


def is_off_record_at_end(turns: list[Turn], was_off_record: bool) -> bool:
    return _remove_marked_text(turns, "", was_off_record, PrivateTurns()).is_off_record_at_end


def remove_private_turns(turns: list[Turn], run_id: str) -> list[Turn]:
    """Return `turns` without private text, ignoring the other traces of the run."""
    return filter_private_turns(turns, run_id, was_off_record=False, stored_private_turns=None).turns


def filter_private_turns(
    turns: list[Turn], run_id: str, was_off_record: bool, stored_private_turns: PrivateTurns | None
) -> PublicConversation:
    """Return `turns` without private text, and without what the assistant and its tools repeat of it.

    `was_off_record` is true if the run's previous trace ended off the record. `stored_private_turns` are the
    private turns of its earlier traces.
    """
    previous_private_turns = stored_private_turns or PrivateTurns()
    public_turns, _, private_turns = _remove_marked_text(
        turns, run_id, was_off_record, previous_private_turns
    )
    has_private_text = any(
        public_turn is not original_turn
        for public_turn, original_turn in zip(public_turns, turns, strict=True)
    )
    if not (has_private_text or stored_private_turns):
        return PublicConversation(turns, None)
    _remove_repetitions(turns, public_turns)
    previous_digests = set(previous_private_turns.digests)
    for index, original_turn in enumerate(turns):
        if original_turn.role == "user":
            continue
        digest = _digest_turn(original_turn, run_id)
        if public_turns[index] != original_turn:
            private_turns.digests.append(digest)
        elif digest in previous_digests:
            # An earlier trace showed that this turn repeats a private message, which `turns` no longer
            # contains.
            public_turns[index] = remove_sentences(original_turn, lambda _: True)
            private_turns.digests.append(digest)
    current_digests = dict.fromkeys(private_turns.digests)
    earlier_digests = [digest for digest in previous_private_turns.digests if digest not in current_digests]
    private_turns.digests = [*earlier_digests, *current_digests][-_MAX_PRIVATE_DIGESTS:]
    return PublicConversation(
        drop_empty_turns(public_turns), private_turns if private_turns != PrivateTurns() else None
    )


def _remove_repetitions(turns: list[Turn], public_turns: list[Turn]) -> None:
    """Remove from `public_turns` what the assistant and its tools repeat of the private text in `turns`."""
    public_terms: set[str] = set()
    private_terms: set[str] = set()
    is_private_exchange = False

    def has_private_term(text: str) -> bool:
        return not private_terms.isdisjoint(extract_terms(text))

    for index, (original_turn, turn) in enumerate(zip(turns, public_turns, strict=True)):
        if turn.role == "user":
            turn_terms = set(extract_terms(turn.text))
            public_terms |= turn_terms
            private_terms -= turn_terms
            is_private_exchange = bool(original_turn.text) and not turn.text
        if turn.text != original_turn.text and turn.role != "tool":
            private_terms |= (
                set(extract_terms(original_turn.text))
                - set(extract_terms(turn.text))
                - public_terms
                - _MARKER_TERMS
            )
        if turn.role != "user":
            turn = clear_text(turn) if is_private_exchange else turn
            public_turns[index] = remove_sentences(turn, has_private_term)


def _remove_marked_text(
    turns: list[Turn], run_id: str, was_off_record: bool, previous_private_turns: PrivateTurns
) -> _FilteredTurns:
    """Return `turns` without their `<private>` blocks and the text that a privacy marker covers."""
    public_turns: list[Turn] = []
    previous_user_index: int | None = None
    is_off_record = _is_off_record_at_start(turns, was_off_record)
    previous_digests = set(previous_private_turns.digests)
    private_turns = PrivateTurns(pending_marker_digest=previous_private_turns.pending_marker_digest)
    # If the pending marker's turn is not in `turns`, the caller sends only new turns, so the marker applies
    # to the first user message of `turns`.
    is_next_private = previous_private_turns.pending_marker_digest is not None and not any(
        _digest_turn(turn, run_id) == previous_private_turns.pending_marker_digest for turn in turns
    )
    for turn in turns:
        text = remove_private_blocks(turn.text)
        if turn.role == "user":
            digest = _digest_turn(turn, run_id)
            if is_off_record or is_next_private or digest in previous_digests:
                private_turns.digests.append(digest)
                resumption = ON_RECORD_PATTERN.search(text)
                text = text[resumption.start() :] if resumption else ""
                is_off_record = is_off_record and not resumption
            text, coverage = split_off_record(text)
            is_off_record |= Coverage.ALL_FOLLOWING in coverage
            is_next_private = Coverage.NEXT in coverage
            if not turn.by_other and _is_next_message_exclusion(text):
                text = ""
                is_next_private = True
            private_turns.pending_marker_digest = digest if is_next_private else None
            if Coverage.PREVIOUS in coverage and previous_user_index is not None:
                previous_turn = public_turns[previous_user_index]
                digest = digest_turn_text(previous_turn.text, run_id)
                public_turns[previous_user_index] = previous_turn.model_copy(
                    update={"text": "", "retracted_digest": digest}
                )
            previous_user_index = len(public_turns)
        elif is_off_record and previous_user_index is None:
            text = ""
        calls = [
            call.model_copy(update={"arguments": remove_private_blocks(call.arguments)})
            for call in turn.calls
        ]
        is_unchanged = text == turn.text and calls == turn.calls
        public_turns.append(
            turn
            if is_unchanged
            else turn.model_copy(update={"text": text, "calls": calls, "echo_offsets": []})
        )
    return _FilteredTurns(public_turns, is_off_record, private_turns)


def _is_next_message_exclusion(text: str) -> bool:
    """Return whether `text` is a single sentence that asks not to store the user's next message."""
    if len(text) > _MAX_REQUEST_LENGTH or len(split_sentences(text)) != 1:
        return False
    phrase = parse_forget_phrase(text.strip())
    return phrase is not None and phrase.target is ForgetTarget.NEXT_MESSAGE


def _digest_turn(turn: Turn, run_id: str) -> str:
    content = "\n".join([turn.role, turn.text, *(call.arguments for call in turn.calls)])
    return digest_turn_text(content, run_id)[:8]


def _is_off_record_at_start(turns: list[Turn], was_off_record: bool) -> bool:
    """Return `was_off_record`, or False if `turns` contains the marker that goes off the record.

    In that case `turns` starts before the marker. Otherwise it may be a window of the chat that starts after
    the marker.
    """
    for turn in turns:
        if turn.role == "user" and Coverage.ALL_FOLLOWING in split_off_record(turn.text).coverage:
            return False
    return was_off_record
