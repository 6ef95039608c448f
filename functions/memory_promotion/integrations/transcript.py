"""Reduces a framework's messages to the fields that the service reads, so nothing else leaves the process."""

import logging
from collections.abc import Collection, Sequence
from typing import Any

from memory_promotion.client.arguments import Messages, encode_json_body
from memory_promotion.domain.errors import InvalidInput
from memory_promotion.domain.fields import MAX_BODY_BYTES
from memory_promotion.domain.runs.message_parser import get_message_author, read_messages
from memory_promotion.domain.trace import Turn
from memory_promotion.integrations.forget_tool import FORGET_TOOL_NAME
from memory_promotion.integrations.truncation import truncate_user_text

logger = logging.getLogger(__name__)

# One large tool result must not make a run exceed the request size limit.
MAX_MESSAGE_LENGTH = 20_000
# 64 KiB of the request are reserved for the run's ids.
_MAX_TRANSCRIPT_BYTES = MAX_BODY_BYTES - 2**16


def build_transcript(messages: Messages, excluded_tool_names: Collection[str] = ()) -> list[dict[str, Any]]:
    """Convert `messages` to the service's format, with only their text, tool calls and tool results.

    Omit system prompts, and the calls and results of `excluded_tool_names`. Truncate non-user messages to
    `MAX_MESSAGE_LENGTH`.
    """
    turns = [
        (turn, get_message_author(data))
        for data in map(_convert_to_json_value, messages)
        for turn in _parse_turns(data)
    ]
    excluded_call_ids = {
        call.call_id for turn, _ in turns for call in turn.calls if call.name in excluded_tool_names
    }
    transcript = (
        {
            "role": turn.role,
            # Another agent can have the user role. The service distinguishes speakers by `name`.
            **({"name": _get_speaker_name(turn, author)} if author and turn.role != "tool" else {}),
            "content": turn.text,
            "tool_calls": [
                {"id": call.call_id, "name": call.name, "arguments": call.arguments}
                for call in turn.calls
                if call.name not in excluded_tool_names
            ],
            "tool_call_id": turn.call_id,
            # If `is_error` is null, the service infers it from the result's text.
            "is_error": turn.is_error if turn.is_error or turn.is_success else None,
            **({"timestamp": turn.occurred_at.isoformat()} if turn.occurred_at else {}),
        }
        for turn, author in turns
        if turn.role != "system" and not (turn.role == "tool" and turn.call_id in excluded_call_ids)
    )
    return [
        message if message["role"] == "user" else _truncate_message(message, MAX_MESSAGE_LENGTH)
        for message in transcript
    ]


def count_transcript_bytes(transcript: list[dict[str, Any]]) -> int:
    return len(encode_json_body({"messages": transcript}))


def truncate_transcript(transcript: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return `transcript` with its non-user messages truncated until it fits in `_MAX_TRANSCRIPT_BYTES`.

    User messages are truncated only if they alone exceed that limit.
    """
    if (
        count_transcript_bytes([message for message in transcript if message["role"] == "user"])
        > _MAX_TRANSCRIPT_BYTES
    ):
        transcript = [_truncate_message(message, MAX_MESSAGE_LENGTH) for message in transcript]
    max_length = MAX_MESSAGE_LENGTH
    while max_length and count_transcript_bytes(transcript) > _MAX_TRANSCRIPT_BYTES:
        max_length //= 2
        transcript = [
            message if message["role"] == "user" else _truncate_message(message, max_length)
            for message in transcript
        ]
    return transcript


def _truncate_message(message: dict[str, Any], max_length: int) -> dict[str, Any]:
    # Never truncate a `forget_memories` call, which the service ignores if its arguments are not valid JSON.
    calls = [
        call
        if call["name"].endswith(FORGET_TOOL_NAME)
        else {**call, "arguments": call["arguments"][:max_length]}
        for call in message["tool_calls"]
    ]
    # A non-user message can be cut anywhere: its only privacy marker is `<private>`, which precedes the
    # private text and needs no closing tag.
    is_user = message["role"] == "user"
    content = (
        truncate_user_text(message["content"], max_length) if is_user else message["content"][:max_length]
    )
    return {**message, "content": content, "tool_calls": calls}


def _get_speaker_name(turn: Turn, author: str) -> str:
    """Return `turn.speaker`, which keeps its case, or the casefolded `author` if the two names differ.

    They differ if `turn.speaker` was truncated, and a truncated name cannot match a user id.
    """
    return turn.speaker if turn.speaker and turn.speaker.casefold() == author else author


def extract_user_text(message: object) -> str:
    """Return the text that the user wrote in `message`, without tool results."""
    return "\n".join(
        turn.text for turn in _parse_turns(_convert_to_json_value(message)) if turn.role == "user"
    )


def find_turn_start(is_user_message: Sequence[bool]) -> int:
    """Return the index at which the last sequence of consecutive user messages starts.

    Earlier messages are history, and must not be submitted as new statements.
    """
    start_index = max((index for index, is_user in enumerate(is_user_message) if is_user), default=0)
    while start_index and is_user_message[start_index - 1]:
        start_index -= 1
    return start_index


def _parse_turns(message: dict[str, Any]) -> list[Turn]:
    return read_messages([message], on_error=_log_unparsed_content)


def _log_unparsed_content(error: InvalidInput) -> None:
    logger.warning("A message is left out of memory, wholly or in part: %s", error)


def _convert_to_json_value(value: object) -> Any:
    """Convert `value` to JSON types. A message can contain any object that a tool returned."""
    if isinstance(value, dict):
        return {str(key): _convert_to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_to_json_value(item) for item in value]
    if isinstance(value, str | int | float | None):
        return value
    return None if isinstance(value, bytes) else str(value)
