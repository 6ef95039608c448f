"""Parses messages in the formats of agent frameworks into turns.

Each field is read, skipped because its name is listed, or rejected with an error that gives its path.
"""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from memory_promotion.domain.context_markup import convert_outside_blocks
from memory_promotion.domain.errors import InvalidInput
from memory_promotion.domain.excerpts.speakers import MAX_SPEAKER_LENGTH, find_user_speakers
from memory_promotion.domain.fields import UNSTORABLE_PATTERN
from memory_promotion.domain.runs.content_blocks import (
    CONTENT_FIELDS,
    MessageContent,
    has_result_blocks,
    parse_content,
)
from memory_promotion.domain.runs.message_fields import ErrorHandler, MessageFields, normalize_name
from memory_promotion.domain.runs.message_times import (
    compute_message_order,
    find_earliest_time,
    parse_message_time,
)
from memory_promotion.domain.runs.tool_blocks import parse_call, parse_result
from memory_promotion.domain.trace import Role, ToolCall, Turn
from memory_promotion.text.documents.html_messages import convert_html_message

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
    "toolresult": "tool",
}
# Prefixes of the item types that contain no conversation text: those of OpenAI Responses, and LangChain's
# RemoveMessage.
_CONTROL_TYPES = (
    *("reasoning", "compaction", "itemreference", "configurationupdate", "currenttimereminder"),
    *("mcplisttools", "mcpapproval", "program", "remove"),
)
_AUTHOR_FIELDS = ("name", "authorname", "sendername", "username", "author", "speaker", "sender", "from")


class _Message(NamedTuple):
    # None for a control item.
    role: Role | None
    content: MessageContent
    author: str
    timestamp: datetime | None


def _raise_error(error: InvalidInput) -> None:
    raise error


def read_messages(
    messages: list[dict[str, Any]],
    user_id: str | None = None,
    *,
    convert_html: bool = True,
    on_error: ErrorHandler = _raise_error,
) -> list[Turn]:
    """Return the turns of `messages`, in order of time.

    If `on_error` returns instead of raising, only the invalid message, block or field is omitted.
    """
    parsed_messages = _parse_messages(messages, on_error)
    order = compute_message_order(
        [message.timestamp for message in parsed_messages], [message.role for message in parsed_messages]
    )
    builder = _TurnBuilder(convert_html)
    turns = []
    user_turns = []
    for sorted_index, (index, timestamp) in enumerate(order):
        message = parsed_messages[index]
        for turn in builder.build_turns(message, sorted_index, timestamp):
            turns.append(turn)
            if turn.role == "user":
                user_turns.append((turn, message.author.strip().casefold() or None))
    user_speakers = find_user_speakers({author for _, author in user_turns}, user_id)
    for turn, author in user_turns:
        turn.by_other = author not in user_speakers
    return turns


def get_message_author(envelope: dict[str, Any]) -> str | None:
    _, message = _unwrap_message(MessageFields(envelope, "message", _raise_error))
    return _get_author_name(message).casefold() or None


def is_user_message(envelope: dict[str, Any]) -> bool:
    raw_type, _ = _unwrap_message(MessageFields(envelope, "message", _raise_error))
    return _get_role(raw_type) == "user"


def find_start_time(messages: list[dict[str, Any]]) -> datetime | None:
    """Return the earliest timestamp in `messages`, or None if a non-system message lacks a timestamp."""
    parsed_messages = _parse_messages(messages, _raise_error)
    return find_earliest_time(
        [message.timestamp for message in parsed_messages if message.role not in (None, "system")]
    )


def _get_role(raw_type: str) -> Role | None:
    return _ROLES.get(normalize_name(raw_type).removesuffix("chunk").removesuffix("message"))


def _parse_messages(messages: list[dict[str, Any]], on_error: ErrorHandler) -> list[_Message]:
    return [
        _parse_message(MessageFields(message, f"messages[{index}]", on_error))
        for index, message in enumerate(messages)
    ]


def _parse_message(envelope: MessageFields) -> _Message:
    raw_type, message = _unwrap_message(envelope)
    message_type = normalize_name(raw_type)
    role = _get_role(raw_type)
    is_item = not role and not message.has_field("role")
    if role == "system":
        # A system message is never stored, so its unknown blocks are ignored.
        message.on_error = lambda _: None
    if role == "tool" and not has_result_blocks(message):
        content = _parse_tool_message(message)
    elif role:
        content = parse_content(message)
    elif is_item and message_type.startswith(_CONTROL_TYPES):
        return _Message(None, MessageContent(), "", None)
    elif is_item and message_type.endswith(("call", "output")):
        role = "assistant" if message_type.endswith("call") else "tool"
        content = _parse_response_item(message, raw_type)
    else:
        message.on_error(InvalidInput(f"{envelope.path}.role", f"must be one of {', '.join(_ROLES)}"))
        return _Message(None, MessageContent(), "", None)
    timestamp = parse_message_time(message)
    author = _get_author_name(message)
    # An assistant's content may be null. An empty user message probably has its text in another field.
    has_content = content.item_count > 0 or (role != "user" and message.has_field("content"))
    message.check_unread_fields(has_content=has_content)
    if message is not envelope:
        timestamp = timestamp or parse_message_time(envelope)
        envelope.check_unread_fields()
    return _Message(role, content, author, None if role == "system" else timestamp)


def _unwrap_message(envelope: MessageFields) -> tuple[str, MessageFields]:
    """Return the role or type of the message in `envelope`, and the message's fields.

    LangChain nests the fields under `data` or `kwargs`. In other formats they are `envelope` itself.
    """
    message = envelope
    message_type = envelope.read_first_value("role", "type")
    if message_type == "constructor" and isinstance(class_path := envelope.read_first_value("id"), list):
        message_type = class_path[-1] if class_path else None
    if not envelope.has_field("role", *CONTENT_FIELDS):
        message = next(envelope.read_objects("kwargs", "data"), envelope)
    if message is not envelope:
        message_type = message.read_first_value("role", "type") or message_type
    return message_type if isinstance(message_type, str) else "", message


def _parse_tool_message(message: MessageFields) -> MessageContent:
    result = parse_result(message)
    for provider_fields in message.read_objects("additionalkwargs"):
        # LlamaIndex stores the tool call id in `additional_kwargs`.
        result = result._replace(call_id=result.call_id or provider_fields.read_first_value("toolcallid"))
    return MessageContent(results=[result])


def _parse_response_item(item: MessageFields, raw_type: str) -> MessageContent:
    """Parse an OpenAI Responses item: a call, an output or, for a hosted tool, both."""
    is_call = normalize_name(raw_type).endswith("call")
    calls = [parse_call(item, raw_type.removesuffix("_call"))] if is_call else []
    result = parse_result(item, is_hosted_call=is_call)
    has_result = not is_call or result.values or not item.has_field("callid", "toolcallid")
    return MessageContent(calls=calls, results=[result] if has_result else [])


def _get_author_name(message: MessageFields) -> str:
    # AutoGen names the speaker in `source`. In other formats, `source` is a channel, such as "web".
    is_autogen = normalize_name(message.peek_value("type")) in ("usermessage", "assistantmessage")
    for _, author in message.read_fields(*_AUTHOR_FIELDS, *(["source"] if is_autogen else [])):
        name = author.get("name") or author.get("username") if isinstance(author, dict) else author
        if isinstance(name, str):
            return name
    return ""


class _TurnBuilder:
    def __init__(self, convert_html: bool) -> None:
        self._convert_html = convert_html

    def build_turns(self, message: _Message, index: int, timestamp: datetime | None) -> Iterator[Turn]:
        role = message.role
        content = message.content
        # Anthropic and Converse put tool results in a user message. They are not the user's text.
        results = [
            Turn(
                message=index,
                role="tool",
                text="\n".join(filter(None, map(self._convert_to_text, result.values))),
                call_id=self._convert_to_text(result.call_id) or None,
                is_error=result.is_error is True,
                is_success=result.is_error is False,
                occurred_at=timestamp,
            )
            for result in content.results
        ]
        if role in ("user", "tool"):
            yield from results
        text = self._join_message_texts(content.texts, is_from_user=role == "user")
        if role and (text or content.calls):
            calls = [
                ToolCall(
                    call_id=self._convert_to_text(call.call_id) or None,
                    name=self._convert_to_text(call.name),
                    arguments=self._convert_to_text(call.arguments),
                )
                for call in content.calls
            ]
            # In a message that is only a tool call, `name` is the tool's.
            author = message.author[:MAX_SPEAKER_LENGTH] if text and role in ("user", "assistant") else None
            speaker = self._convert_to_text(author or None).strip() or None
            yield Turn(
                message=index, role=role, text=text, calls=calls, speaker=speaker, occurred_at=timestamp
            )
        # A tool that the provider runs has its result in the assistant's message, after the call.
        if role == "assistant":
            yield from results

    def _join_message_texts(self, texts: list[str], *, is_from_user: bool) -> str:
        if is_from_user and self._convert_html:
            texts = [convert_outside_blocks(text, convert_html_message) for text in texts]
        return self._convert_to_text("\n".join(filter(None, texts)) or None)

    def _convert_to_text(self, value: Any) -> str:
        if value is None:
            return ""
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return UNSTORABLE_PATTERN.sub("", text)
