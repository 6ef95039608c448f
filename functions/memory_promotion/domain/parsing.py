"""Parses external input into validated models. Each error names the invalid field."""

import json
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from pydantic import BaseModel, ValidationError

from memory_promotion.domain.errors import InvalidInput, TooLarge
from memory_promotion.domain.fields import MAX_BODY_BYTES, MAX_BODY_DEPTH

_CONTAINER_TYPES = (dict, list)


def parse_json(body: bytes) -> Any:
    if len(body) > MAX_BODY_BYTES:
        raise TooLarge(f"The body is over the limit of {MAX_BODY_BYTES // 2**20} MiB.")
    try:
        return _check_nesting_depth(json.loads(body))
    except json.JSONDecodeError as error:
        message = f"is not JSON: {error.msg} at line {error.lineno}, column {error.colno}"
    except UnicodeDecodeError as error:
        message = f"is not UTF-8: byte {error.start} is invalid"
    except RecursionError:
        raise _build_depth_error() from None
    except ValueError:
        message = "contains a number with too many digits"
    raise InvalidInput("body", message, "malformed")


def _check_nesting_depth(value: Any) -> Any:
    """Return `value`, or raise `InvalidInput` if its nesting exceeds `MAX_BODY_DEPTH`.

    The JSON parser accepts depths that would overflow the stack of recursive code that runs later.
    """
    containers = [value] if isinstance(value, _CONTAINER_TYPES) else []
    for _ in range(MAX_BODY_DEPTH):
        children = chain.from_iterable(
            container.values() if isinstance(container, dict) else container for container in containers
        )
        containers = [child for child in children if isinstance(child, _CONTAINER_TYPES)]
        if not containers:
            return value
    raise _build_depth_error()


def _build_depth_error() -> InvalidInput:
    return InvalidInput("body", f"must be nested at most {MAX_BODY_DEPTH} deep", "too_deep")


def parse_model[Model: BaseModel](model: type[Model], value: Any) -> Model:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        first_error = error.errors()[0]
    raise InvalidInput(
        format_field_path(first_error["loc"]), describe_validation_error(first_error), first_error["type"]
    )


def format_field_path(location: Sequence[int | str]) -> str:
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:64]}" for part in location)
    return path.removeprefix(".") or "body"


def describe_validation_error(error: Mapping[str, Any]) -> str:
    custom_messages = {
        "extra_forbidden": "is not a known field",
        "missing": "is required",
        "model_type": "must be a JSON object",
        "model_attributes_type": "must be a JSON object",
        "timezone_aware": "needs a time and its offset, as in 2026-03-01T09:00:00Z",
    }
    return custom_messages.get(error["type"], str(error["msg"]))
