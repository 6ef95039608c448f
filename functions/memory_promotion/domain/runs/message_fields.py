"""Reads the fields of a message or a block, and reports unread fields so that no text is silently lost."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from memory_promotion.domain.errors import InvalidInput

type ErrorHandler = Callable[[InvalidInput], None]

# Normalized names of the fields that hold media, reasoning, citations or a provider's own data.
_SKIPPED_FIELD = re.compile(
    r".*(?:metadata|options|signature|safetychecks|attachments)|(?:reasoning|thinking|thought).*"
    r"|(?:image|audio|video|file|document)s?|inlinedata|filedata|searchresult|injected|offloaded|summary"
    r"|meta|additionalkwargs|providerspecificfields|extras|artifact|parsed|annotations|citations|logprobs"
    r"|cachecontrol|cachepoint|revisedprompt|encryptedcontent|approval"
    r"|tools|toolsused|toolchoice|toolcallchunks|toolresponses"
)
# The last word of the name of a field that describes its message, as in `stop_reason` or `sessionId`.
_ATTRIBUTE_WORD = re.compile(
    r"ids?|name|type|ur[li]|time|timestamp|date|at|label|details|status|state|reason|sequence|role|model"
    r"|provider|api|object|phase|channel|source|agent|platform|language|locale|tags|title|description"
    r"|author|speaker|sender|from|to|recipient|caller"
)
_LAST_WORD = re.compile(r"(?:[A-Z]?[a-z]+|[A-Z]+)\Z")
_TOOL_FIELD = re.compile("tool|function")
# Three words, or a phrase in a script without spaces.
_PROSE = re.compile(r"\w\W{0,3}\s\W{0,3}\w\S{0,40}\s\W{0,3}\w|[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]{6}")
_WORD = re.compile(r"\w")
_IDENTIFIER = re.compile(r"[\w.$-]{1,64}", re.ASCII)


def normalize_name(name: object) -> str:
    """Return `name` in lower case, without "_", "-" and a leading "$". Return "" if it is not a string."""
    return name.lower().removeprefix("$").replace("_", "").replace("-", "") if isinstance(name, str) else ""


def format_name(name: object) -> str:
    """Return `name` if it is an identifier, or else "…", so that an error message quotes no conversation."""
    return name if isinstance(name, str) and _IDENTIFIER.fullmatch(name) else "…"


def iterate_leaves(value: Any) -> Iterator[Any]:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict | list):
            pending += item.values() if isinstance(item, dict) else item
        else:
            yield item


class MessageFields:
    """One JSON object, and the set of its keys that have been read. Methods take normalized field names."""

    def __init__(self, values: Mapping[str, Any], path: str, on_error: ErrorHandler) -> None:
        self.path = path
        self.on_error = on_error
        self._values = values
        self._keys_by_name: dict[str, list[str]] = {}
        self._read_keys: set[str] = set()
        for key in values:
            self._keys_by_name.setdefault(normalize_name(key), []).append(key)

    def has_field(self, *names: str) -> bool:
        return not self._keys_by_name.keys().isdisjoint(names)

    def peek_value(self, *names: str) -> Any:
        """Return the first non-empty value of the fields in `names`, without marking its field as read."""
        keys = (key for name in names for key in self._keys_by_name.get(name, ()))
        return next(filter(None, map(self._values.get, keys)), None)

    def read_fields(self, *names: str) -> Iterator[tuple[str, Any]]:
        """Yield the path and value of each field in `names` that is not null or "", and mark it as read."""
        for name in names:
            for key in self._keys_by_name.get(name, ()):
                if (value := self._values[key]) not in (None, ""):
                    self._read_keys.add(key)
                    yield f"{self.path}.{format_name(key)}", value

    def read_first_value(self, *names: str) -> Any:
        return next(self.read_fields(*names), (None, None))[1]

    def read_objects(self, *names: str) -> Iterator[MessageFields]:
        """Yield each field in `names` whose value is an object, and mark only those fields as read."""
        for name in names:
            for key in self._keys_by_name.get(name, ()):
                if isinstance(value := self._values[key], dict):
                    self._read_keys.add(key)
                    yield MessageFields(value, f"{self.path}.{format_name(key)}", self.on_error)

    def check_unread_fields(self, *, has_content: bool = True) -> None:
        """Call `on_error` for each unread field that contains prose or tool data.

        If `has_content` is false, no content was found in the object, so a field with any text is reported.
        """
        for key, value in self._values.items():
            if key in self._read_keys or not value or _SKIPPED_FIELD.fullmatch(name := normalize_name(key)):
                continue
            last_word = _LAST_WORD.search(str(key)[-20:])
            is_attribute = last_word and _ATTRIBUTE_WORD.fullmatch(last_word[0].lower())
            if is_attribute and has_content:
                continue
            text_pattern = _PROSE if has_content or is_attribute else _WORD
            has_tool_data = isinstance(value, dict | list) and _TOOL_FIELD.search(name)
            texts = (leaf for leaf in iterate_leaves(value) if isinstance(leaf, str))
            if has_tool_data or any(map(text_pattern.search, texts)):
                self.on_error(
                    InvalidInput(
                        f"{self.path}.{format_name(key)}",
                        "is an unknown field. Move its value to content or tool_calls to have it read, "
                        "or to metadata to have it skipped",
                    )
                )
