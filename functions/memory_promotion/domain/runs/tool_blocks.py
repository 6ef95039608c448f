"""Parses a tool call or a tool result, in any supported message format."""

import re
from typing import Any, NamedTuple

from memory_promotion.domain.errors import InvalidInput
from memory_promotion.domain.runs.message_fields import MessageFields, iterate_leaves, normalize_name

TEXT_TYPES = frozenset(["text", "inputtext", "outputtext", "textdelta", "markdown", "html", "refusal"])
MEDIA_TYPE_PATTERN = re.compile(
    r"(?:input|output)?(?:image|audio|video|document|file)(?:url|file|data)?|computerscreenshot|media|binary"
)

_CALL_ID_FIELDS = ("toolcallid", "tooluseid", "callid", "id")
_ARGUMENT_FIELDS = ("arguments", "input", "args", "toolkwargs", "parameters", "params", "rawinput")
_HOSTED_ARGUMENT_FIELDS = ("action", "actions", "operation", "queries", "code")
_OUTPUT_FIELDS = ("content", "contents", "parts", "blocks", "output", "outputs", "results", "result")
_OUTPUT_ALIASES = ("response", "text", "value", "body", "message", "data", "stdout", "stderr")
_NO_ERROR_TEXTS = ("", "false", "none", "null")
_FAILED_STATUSES = ("error", "failed", "failure", "outputerror", "outputdenied", "outcomefailed")
_SUCCEEDED_STATUSES = ("success", "succeeded", "ok", "outputavailable", "outcomeok")
# The `type` of the `{type, value}` object in which the AI SDK wraps a tool's output.
_FAILED_OUTPUT_TYPES = ("errortext", "errorjson", "executiondenied")
_SUCCEEDED_OUTPUT_TYPES = ("text", "json", "content")


class ParsedCall(NamedTuple):
    call_id: Any
    name: Any
    arguments: Any


class ParsedResult(NamedTuple):
    call_id: Any
    values: list[Any]
    # None if the result has no explicit status.
    is_error: bool | None


def parse_call(fields: MessageFields, default_name: str | None = None) -> ParsedCall:
    """Parse the tool call in `fields`.

    The caller must call `fields.check_unread_fields`, since `fields` may also contain the result.
    """
    tool = next(fields.read_objects("function", "custom"), fields)
    call = ParsedCall(
        call_id=fields.read_first_value(*_CALL_ID_FIELDS),
        name=tool.read_first_value("toolname", "name") or default_name,
        arguments=tool.read_first_value(*_ARGUMENT_FIELDS, *_HOSTED_ARGUMENT_FIELDS),
    )
    if tool is not fields:
        tool.check_unread_fields()
    return call


def parse_result(fields: MessageFields, *, is_hosted_call: bool = False) -> ParsedResult:
    """Parse a tool result.

    With `is_hosted_call`, `fields` is an OpenAI Responses item that holds both the call and the result.
    """
    error = fields.read_first_value("error", "errortext")
    outputs: list[Any] = []
    for _, output in fields.read_fields(*_OUTPUT_FIELDS, *_OUTPUT_ALIASES):
        if output not in outputs:
            outputs.append(output)
    is_error = _read_failure_flag(fields, error, is_hosted_call)
    if normalize_name(fields.read_first_value("type")) == "imagegenerationcall":
        outputs = []
    values = [error] if has_error(error) and error is not True else []
    for output in outputs:
        output_type = normalize_name(output.get("type")) if isinstance(output, dict) else ""
        if output_type in _FAILED_OUTPUT_TYPES or (output_type.endswith("error") and is_error is None):
            is_error = True
        if output_type in _FAILED_OUTPUT_TYPES + _SUCCEEDED_OUTPUT_TYPES and _is_value_wrapper(
            output, "value"
        ):
            is_error = bool(is_error)
            output = output["value"]
            if output_type != "content":
                values.append(output)
                continue
        values += map(_unwrap_output_block, output if isinstance(output, list) else [output])
    call_id = fields.read_first_value(*_CALL_ID_FIELDS)
    for call in fields.read_objects("origin"):
        # Haystack repeats the call in the result's `origin`.
        call_id = call_id or call.read_first_value(*_CALL_ID_FIELDS)
    return ParsedResult(call_id, values, is_error)


def has_error(value: Any) -> bool:
    """Return whether `value`, from an `error` field, reports an error.

    Values such as `false`, `{}` and `{"code": 0}` do not.
    """
    return any(
        leaf.strip().lower() not in _NO_ERROR_TEXTS if isinstance(leaf, str) else leaf
        for leaf in iterate_leaves(value)
    )


def _read_failure_flag(fields: MessageFields, error: Any, is_hosted_call: bool) -> bool | None:
    """Return True for a failure, False for a success, and None if `fields` declares neither."""
    error_flag = fields.read_first_value("iserror")
    success_flag = fields.read_first_value("success", "ok")
    status = normalize_name(fields.read_first_value("status", "state", "outcome"))
    if has_error(error_flag) or success_flag is False or status in _FAILED_STATUSES:
        return True
    # The status `completed` means success only for a hosted call. On other items it means that streaming has
    # ended.
    has_succeeded = status in _SUCCEEDED_STATUSES or success_flag is True or error_flag is not None
    if has_error(error) and not has_succeeded:
        return True
    return False if has_succeeded or error is not None or (is_hosted_call and status == "completed") else None


def _is_value_wrapper(block: Any, key: str) -> bool:
    """Return whether `block` has `key`, and no text in its other fields."""
    if not isinstance(block, dict) or key not in block:
        return False
    errors: list[InvalidInput] = []
    other_fields = {name: value for name, value in block.items() if name != key}
    MessageFields(other_fields, "", errors.append).check_unread_fields(has_content=False)
    return not errors


def _unwrap_output_block(block: Any) -> Any:
    """Return the value of a text or JSON block, and None for a media block.

    A tool may return any JSON, so any other value is kept, except for its `encrypted_content`.
    """
    if not isinstance(block, dict):
        return block
    block_type = normalize_name(block.get("type") or block.get("block_type"))
    only_key = next(iter(block)) if len(block) == 1 else ""
    if MEDIA_TYPE_PATTERN.fullmatch(block_type) or (
        MEDIA_TYPE_PATTERN.fullmatch(only_key) and type(block[only_key]) is dict
    ):
        return None
    if only_key == "json":
        return block["json"]
    if (only_key or block_type in TEXT_TYPES) and _is_value_wrapper(block, "text"):
        text = block["text"]
        return text["value"] if block_type and _is_value_wrapper(text, "value") else text
    return {key: value for key, value in block.items() if key != "encrypted_content"}
