"""Parses the content of one message into text, tool calls and tool results.

A block is read, or skipped because its type is listed here, or reported as an error.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from memory_promotion.domain.errors import InvalidInput
from memory_promotion.domain.runs.message_fields import (
    ErrorHandler,
    MessageFields,
    format_name,
    normalize_name,
)
from memory_promotion.domain.runs.tool_blocks import (
    MEDIA_TYPE_PATTERN,
    TEXT_TYPES,
    ParsedCall,
    ParsedResult,
    parse_call,
    parse_result,
)

CONTENT_FIELDS = ("content", "contents", "parts", "blocks", "text", "value", "body", "message", "refusal")
_RESULT_TYPE = re.compile(r".*(?:(?:tool|toolcall|function)(?:result|response)|toolreturn|calloutput)")
MAX_BLOCK_DEPTH = 10

_CALL_TYPE = re.compile(r".*(?:tooluse|call)")
# Attachments, reasoning, citations and the control blocks of a stream.
_SKIPPED_TYPE = re.compile(
    r"textplain|searchresult|containerupload|resource(?:link)?|(?:redacted)?(?:thinking|reasoning).*|thought"
    r"|compaction|source(?:url|document)?|citations?(?:delta)?|cachepoint|step(?:start|finish)"
    r"|(?:signature|inputjson)delta|.*toolcallchunk|toolreference|(?:tool|mcp)approval.*|mcplisttools"
)
_CALL_FIELDS = ("toolcalls", "invalidtoolcalls", "functioncall", "toolcall", "tooluse")
_RESULT_FIELDS = ("toolresults", "toolresult", "toolcallresult", "functionresponse", "codeexecutionresult")
# The AI SDK keeps a call and its result in one object.
_INVOCATION_FIELDS = ("toolinvocations", "toolinvocation")


@dataclass
class MessageContent:
    texts: list[str] = field(default_factory=list)
    calls: list[ParsedCall] = field(default_factory=list)
    results: list[ParsedResult] = field(default_factory=list)
    # The number of blocks, including skipped blocks.
    block_count: int = 0

    @property
    def item_count(self) -> int:
        return self.block_count + len(self.calls) + len(self.results)

    def merge_content(self, other: MessageContent) -> None:
        """Add the content of another field of the same message, without duplicates."""
        if "".join("".join(other.texts).split()) != "".join("".join(self.texts).split()):
            self.texts += other.texts
        call_keys = {repr(call.call_id or call) for call in self.calls}
        self.calls += [call for call in other.calls if repr(call.call_id or call) not in call_keys]
        result_keys = set(map(repr, self.results))
        self.results += [result for result in other.results if repr(result) not in result_keys]
        self.block_count += other.block_count


def parse_content(message: MessageFields) -> MessageContent:
    content = MessageContent()
    _read_tool_fields(message, content)
    if not content.calls:
        # LangChain stores a tool call in the provider's format under `additional_kwargs`.
        for provider_fields in message.read_objects("additionalkwargs"):
            _read_tool_fields(provider_fields, content)
    for path, value in message.read_fields(*CONTENT_FIELDS):
        field_content = MessageContent()
        _read_blocks(value, path, message.on_error, field_content, 0)
        content.merge_content(field_content)
    return content


def has_result_blocks(message: MessageFields) -> bool:
    """Return whether a tool message wraps its results in blocks, as in the AI SDK and Gemini."""
    blocks = message.peek_value(*CONTENT_FIELDS)
    return any(
        _RESULT_TYPE.fullmatch(normalize_name(_get_block_type(block)))
        or (isinstance(block, dict) and any(normalize_name(key) in _RESULT_FIELDS for key in block))
        for block in (blocks if isinstance(blocks, list) else [])
    )


def _get_block_type(block: Any) -> Any:
    if not isinstance(block, dict):
        return None
    return next((value for key, value in block.items() if normalize_name(key) in ("type", "blocktype")), None)


def _read_tool_fields(fields: MessageFields, content: MessageContent) -> None:
    for call in _read_object_lists(fields, _CALL_FIELDS):
        _add_call(call, content)
    for code in fields.read_objects("executablecode"):
        _add_call(code, content, "code_execution")
    for result in _read_object_lists(fields, _RESULT_FIELDS):
        _add_result(result, content)
    for invocation in _read_object_lists(fields, _INVOCATION_FIELDS):
        _add_invocation(invocation, content)


def _read_object_lists(fields: MessageFields, names: tuple[str, ...]) -> Iterator[MessageFields]:
    for path, value in fields.read_fields(*names):
        for index, item in enumerate(value if isinstance(value, list) else [value]):
            if not isinstance(item, dict):
                fields.on_error(InvalidInput(path, "must be an object or a list of objects"))
            elif item:
                yield MessageFields(
                    item, f"{path}[{index}]" if isinstance(value, list) else path, fields.on_error
                )


def _add_call(fields: MessageFields, content: MessageContent, default_name: str | None = None) -> None:
    content.calls.append(parse_call(fields, default_name))
    # Some logs add the output or the error to the call. If the call has only a status, its result follows
    # separately.
    if (result := parse_result(fields)).values:
        content.results.append(result)
    fields.check_unread_fields()


def _add_result(fields: MessageFields, content: MessageContent) -> None:
    content.results.append(parse_result(fields))
    fields.check_unread_fields()


def _add_invocation(fields: MessageFields, content: MessageContent, default_name: str | None = None) -> None:
    content.calls.append(parse_call(fields, default_name))
    result = parse_result(fields, is_hosted_call=True)
    if result.values or result.is_error is not None:
        content.results.append(result)
    fields.check_unread_fields()


def _read_blocks(value: Any, path: str, on_error: ErrorHandler, content: MessageContent, depth: int) -> None:
    if depth > MAX_BLOCK_DEPTH:
        on_error(InvalidInput(path, f"must have blocks nested at most {MAX_BLOCK_DEPTH} deep"))
        return
    blocks = value if isinstance(value, list) else [value]
    for is_delta, group in groupby(enumerate(blocks), lambda item: _is_text_delta(item[1])):
        text_count = len(content.texts)
        for index, block in group:
            block_path = f"{path}[{index}]" if blocks is value else path
            content.block_count += 1
            if isinstance(block, str):
                content.texts.append(block)
            elif isinstance(block, dict):
                _read_block(MessageFields(block, block_path, on_error), content, depth)
            else:
                on_error(InvalidInput(block_path, "must be text, null or a list of content blocks"))
        if is_delta:
            # A delta may end inside a word, so consecutive deltas are joined without a separator.
            content.texts[text_count:] = ["".join(content.texts[text_count:])]


def _is_text_delta(block: Any) -> bool:
    return normalize_name(_get_block_type(block)) == "textdelta"


def _read_block(block: MessageFields, content: MessageContent, depth: int) -> None:
    raw_type = str(block.read_first_value("type", "blocktype") or "")
    block_type = normalize_name(raw_type)
    if block.read_first_value("thought") is True or _SKIPPED_TYPE.fullmatch(block_type):
        return
    if MEDIA_TYPE_PATTERN.fullmatch(block_type):
        if isinstance(transcript := block.read_first_value("transcript"), str):
            content.texts.append(transcript)
    elif block_type == "dynamictool" or (raw_type.startswith("tool-") and block.has_field("state")):
        # The AI SDK puts the tool's name into the type.
        _add_invocation(block, content, raw_type.removeprefix("tool-"))
    elif _RESULT_TYPE.fullmatch(block_type) and not block.has_field(*_RESULT_FIELDS):
        _add_result(block, content)
    elif _CALL_TYPE.fullmatch(block_type) and not block.has_field(*_CALL_FIELDS):
        if block_type.endswith(("toolcall", "tooluse", "functioncall")):
            _add_call(block, content)
        else:
            _add_invocation(block, content, raw_type.removesuffix("_call"))
    elif _is_container(block, raw_type):
        _read_container(block, content, depth)
    else:
        block.on_error(
            InvalidInput(
                block.path,
                f"has the unknown block type {format_name(raw_type)!r}. "
                'Send it as {"type": "text", "text": …}, or omit it',
            )
        )


def _is_container(block: MessageFields, raw_type: str) -> bool:
    """Return whether `block` can contain text, tool fields or nested blocks, for `_read_container`.

    A nested message does not count, since its role may differ from that of the outer message.
    """
    if not raw_type:
        return not block.has_field("role")
    has_tool_field = block.has_field(*_CALL_FIELDS, *_RESULT_FIELDS, *_INVOCATION_FIELDS)
    return has_tool_field or normalize_name(raw_type) in (*TEXT_TYPES, "nonstandard")


def _read_container(block: MessageFields, content: MessageContent, depth: int) -> None:
    """Read a block whose content type is given by its field names, as in Converse and Gemini."""
    if "grounding_source" in str(block.read_first_value("qualifiers")):
        return
    item_count = content.item_count
    _read_tool_fields(block, content)
    for path, value in block.read_fields(*CONTENT_FIELDS, "textdelta", "delta", "guardcontent"):
        _read_blocks(value, path, block.on_error, content, depth + 1)
    for path, value in block.read_fields("citationscontent"):
        # The blocks in `citationsContent` are fragments of one passage, so they are joined without a
        # separator.
        text_count = len(content.texts)
        _read_blocks(value, path, block.on_error, content, depth + 1)
        content.texts[text_count:] = ["".join(content.texts[text_count:])]
    block.check_unread_fields(has_content=content.item_count > item_count)
