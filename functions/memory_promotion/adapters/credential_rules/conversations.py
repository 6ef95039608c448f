"""Redacts a conversation: each message, responses to requests for a secret, and repetitions of a secret."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import re2

from memory_promotion.adapters.credential_rules.credential_requests import (
    CredentialRequest,
    find_back_reference,
    find_credential_request,
    find_response_secrets,
    is_generated_password,
)
from memory_promotion.adapters.credential_rules.labels import LabelKind
from memory_promotion.adapters.credential_rules.masking import mask_spans
from memory_promotion.adapters.credential_rules.patterns import create_re2_options, encode_latin1
from memory_promotion.adapters.credential_rules.values import is_opaque
from memory_promotion.domain.trace import REDACTED, Turn
from memory_promotion.text.sentences import Span

# Bounds the size of the pattern that finds repetitions.
MAX_TRACKED_SECRETS = 2_000
MAX_TRACKED_LENGTH = 200
# A secret that fails `_is_distinctive`, such as a dictionary word or a short number, is masked only in the
# turn that states it and in this many later turns.
MAX_WORD_REPETITION_TURNS = 3
MAX_TRACKED_WORDS = 8

# Returns the redacted text, and appends the secrets that it masked to the list.
type RedactFunction = Callable[[str, list[str]], str]

_WORD_CHARACTER = re.compile(r"[A-Za-z0-9]")
_ESCAPE_END = re.compile(r"\\[nrt]\Z")


def redact_conversation(turns: Sequence[Turn], redact: RedactFunction, follows_request: bool) -> list[Turn]:
    secrets: list[list[str]] = [[] for _ in turns]
    response_spans = _find_response_spans(turns, follows_request)
    redacted_turns = []
    for index, turn in enumerate(turns):
        if spans := response_spans.get(index):
            turn = turn.model_copy(update={"text": mask_spans(turn.text, spans, secrets[index])})
        redacted_turns.append(_map_texts(turn, partial(_call_redact, redact, secrets[index])))
    return _mask_repetitions(redacted_turns, secrets) if any(secrets) else redacted_turns


def _call_redact(redact: RedactFunction, secrets: list[str], text: str) -> str:
    return redact(text, secrets)


def _map_texts(turn: Turn, transform: Callable[[str], str]) -> Turn:
    """Apply `transform` to each string that came from the caller. Return `turn` itself if none changes."""

    def get_changes(record: object, *fields: str) -> dict[str, object]:
        values = ((field, getattr(record, field)) for field in fields)
        return {
            field: new_value for field, value in values if value and (new_value := transform(value)) != value
        }

    changes = get_changes(turn, "text", "speaker", "call_id")
    calls = [call.model_copy(update=get_changes(call, "call_id", "name", "arguments")) for call in turn.calls]
    if calls != turn.calls:
        changes["calls"] = calls
    return turn.model_copy(update=changes) if changes else turn


def _find_response_spans(turns: Sequence[Turn], follows_request: bool) -> dict[int, list[Span]]:
    """Map the index of each turn that answers a request for a secret to the spans of that secret."""
    spans: dict[int, list[Span]] = {}
    request = CredentialRequest(LabelKind.PASSWORD, is_explicit=True) if follows_request else None
    answered_request = None
    last_user_index = None
    tool_names = {call.call_id: call.name.replace("_", " ") for turn in turns for call in turn.calls}
    for index, turn in enumerate(turns):
        # The result of `get_password` has its label in the tool's name.
        is_short_result = turn.role == "tool" and len(turn.text) <= MAX_TRACKED_LENGTH
        if is_short_result and (mention := find_credential_request(tool_names.get(turn.call_id, ""), None)):
            spans[index] = list(
                find_response_secrets(turn.text, mention._replace(is_explicit=False), is_user=False)
            )
        if turn.role not in ("user", "assistant") or not turn.text:
            continue
        if request:
            spans[index] = list(find_response_secrets(turn.text, request, is_user=turn.role == "user"))
        if turn.role == "user":
            if index == 0 and is_generated_password(turn.text):
                spans[index] = [Span(0, len(turn.text))]
            if last_user_index is not None and (reference := find_back_reference(turn.text)):
                earlier_spans = spans.setdefault(last_user_index, [])
                earlier_spans += find_response_secrets(turns[last_user_index].text, reference, is_user=True)
            last_user_index = index
            answered_request = request if spans.get(index) else None
        # If the user's response has no secret, as with "One second", the request also applies to the next
        # message.
        is_pending = turn.role == "user" and request and request.is_explicit and not spans.get(index)
        pending_request = request._replace(is_explicit=False) if request and is_pending else None
        request = (
            find_credential_request(turn.text, answered_request if turn.role == "assistant" else None)
            or pending_request
        )
    return spans


def _mask_repetitions(turns: list[Turn], secrets: list[list[str]]) -> list[Turn]:
    """Mask the other occurrences of `secrets`, which a message or a tool call may repeat without a label."""
    deduplicated_secrets = dict.fromkeys(secret for turn_secrets in secrets for secret in turn_secrets)
    distinctive_secrets = [secret for secret in deduplicated_secrets if _is_distinctive(secret)][
        -MAX_TRACKED_SECRETS:
    ]
    pattern = _compile_literals(distinctive_secrets) if distinctive_secrets else None
    masked_turns = []
    for index, turn in enumerate(turns):
        recent_secrets = secrets[max(index - MAX_WORD_REPETITION_TURNS, 0) : index + 1]
        word_secrets = [
            secret
            for turn_secrets in recent_secrets
            for secret in turn_secrets[:MAX_TRACKED_WORDS]
            if not _is_distinctive(secret) and secret not in REDACTED and secret.lower() != "password"
        ]
        if pattern or word_secrets:
            turn = _map_texts(turn, partial(_mask_literals, pattern, word_secrets))
        masked_turns.append(turn)
    return masked_turns


def _is_distinctive(secret: str) -> bool:
    """Return whether `secret` is distinctive enough to mask every occurrence of it in a conversation."""
    is_long_or_opaque = len(secret) >= 12 or (len(secret) >= 6 and is_opaque(secret))
    return is_long_or_opaque and len(secret) <= MAX_TRACKED_LENGTH


def _compile_literals(literals: Iterable[str]) -> re2._Regexp:
    sorted_literals = sorted(literals, key=len, reverse=True)
    return re2.compile(
        b"|".join(re2.escape(encode_latin1(literal)) for literal in sorted_literals), create_re2_options()
    )


def _mask_literals(pattern: re2._Regexp | None, word_secrets: list[str], text: str) -> str:
    spans = [span for secret in word_secrets for span in _find_occurrences(text, secret)]
    if pattern:
        spans += (Span(*match.span()) for match in pattern.finditer(encode_latin1(text)))
    return mask_spans(text, [span for span in spans if _is_whole_token(text, span)], [])


def _find_occurrences(text: str, literal: str) -> Iterator[Span]:
    end = 0
    while (start := text.find(literal, end)) >= 0:
        end = start + len(literal)
        yield Span(start, end)


def _is_whole_token(text: str, span: Span) -> bool:
    preceding_text = text[max(span.start - 2, 0) : span.start]
    starts_token = not _WORD_CHARACTER.match(preceding_text[-1:]) or _ESCAPE_END.search(preceding_text)
    return bool(starts_token) and not _WORD_CHARACTER.match(text, span.end)
