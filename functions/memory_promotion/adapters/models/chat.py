"""The provider-independent interface of a chat model, and the parser of its responses."""

import json
import re
from dataclasses import dataclass
from typing import Any, Protocol

from memory_promotion.domain.errors import ModelFault

TRUNCATION_MESSAGE = "it was cut off at the length limit"

_REASONING_TAG = "think|thinking|thought|reasoning"
_REASONING_START = re.compile(rf"\s*[<\[](?:{_REASONING_TAG})[>\]]", re.IGNORECASE)
_OBJECT_OR_REASONING_END = re.compile(rf'\{{(?=\s*")|[<\[]/(?:{_REASONING_TAG})[>\]]', re.IGNORECASE)
# Bounds the time spent on a response with many unbalanced braces.
_MAX_DECODE_FAILURES = 100


@dataclass(frozen=True)
class Question:
    name: str
    # `instructions` must contain only trusted text. All user input goes in `data`.
    instructions: str
    data: str
    schema: dict[str, Any]


class UnusableReply(ModelFault):
    """One response is unusable, but a retry may succeed. The message never quotes the response."""


def parse_json_response(response: str) -> object:
    """Return the one JSON object in `response`, ignoring reasoning, a code fence and prose around it.

    Text before a closing tag such as `</think>` counts as reasoning even without an opening tag, because a
    chat template may put the opening tag in the prompt.
    """
    is_reasoning = _REASONING_START.match(response) is not None
    decoder = json.JSONDecoder()
    objects: list[object] = []
    offset = 0
    failure_count = 0
    while failure_count < _MAX_DECODE_FAILURES and (
        match := _OBJECT_OR_REASONING_END.search(response, offset)
    ):
        offset = match.end()
        if match[0] != "{":
            is_reasoning = False
            objects = []
        elif not is_reasoning:
            try:
                value, offset = decoder.raw_decode(response, match.start())
                objects.append(value)
            except ValueError, RecursionError:
                failure_count += 1
    if not objects:
        raise UnusableReply("it was not JSON")
    if any(value != objects[0] for value in objects):
        raise UnusableReply("it was not exactly one valid JSON object")
    return objects[0]


class Chat(Protocol):
    @property
    def name(self) -> str: ...

    def answer(self, question: Question) -> object:
        """Return the response's JSON value, not yet validated against `question.schema`.

        Raises `UnusableReply`, `Unavailable`, or `ModelFault` if the provider rejects the request.
        """
