"""Field name aliases, value normalization and error locations, shared by `ingest` and `import`."""

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from memory_promotion.domain.errors import Conflict, Forbidden, InvalidInput, TooLarge

ID_FIELD_ALIASES = {"userid": "userId", "user": "userId", "projectid": "projectId", "project": "projectId"}
ID_FIELD_ALIASES |= {"agentid": "agentId", "agent": "agentId", "runid": "runId"}
_CAPITALIZED_FIELD_NAMES = ("scope", "class")


@lru_cache(maxsize=1_024)
def normalize_field_name(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).lower()


def extract_known_fields(record: Any, aliases: Mapping[str, str], ignored_fields: set[str]) -> dict[str, Any]:
    """Return the non-empty fields of `record` under their API names, which `aliases` supplies.

    The keys that `aliases` lacks are added to `ignored_fields`.
    """
    if not isinstance(record, dict):
        raise InvalidInput("the record", "must be a JSON object")
    fields: dict[str, Any] = {}
    for key, value in record.items():
        name = aliases.get(normalize_field_name(key))
        if name in ID_FIELD_ALIASES.values() and isinstance(value, dict) and "id" in value:
            value = value["id"]
        if value is None or value == "" or name == "":
            continue
        if name is None:
            ignored_fields.add(key)
        elif fields.setdefault(name, value := _normalize_field_value(name, value)) != value:
            raise InvalidInput(key, f"sets a different {name} from an earlier field")
    return fields


def _normalize_field_value(name: str, value: Any) -> Any:
    if name in ID_FIELD_ALIASES.values():
        return parse_id(name, value)
    if isinstance(value, str) and name in (*_CAPITALIZED_FIELD_NAMES, "outcome", "cardinality"):
        return value.strip().capitalize() if name in _CAPITALIZED_FIELD_NAMES else value.strip().lower()
    if isinstance(value, str) and name == "confidence" and re.fullmatch(r"\s*[01]?\.?\d+\s*", value):
        return float(value)
    return value


def parse_id(name: str, value: Any) -> Any:
    if isinstance(value, str) and value != value.strip():
        raise InvalidInput(name, "begins or ends with a space, which would make it a different id. Remove it")
    # pandas converts an integer column to floats if a value is missing. From 2**53, a float has lost digits.
    is_integer = type(value) is int or (type(value) is float and value.is_integer() and abs(value) < 2**53)
    return str(int(value)) if is_integer else value


def check_owner(fields: Mapping[str, Any]) -> None:
    """Raise `InvalidInput` if `fields` lack the owner id that their scope needs.

    The service has the same check, but would fail only after earlier records had been sent.
    """
    scope = fields.get("scope")
    if not (scope or fields.get("userId") or fields.get("projectId")):
        raise InvalidInput("userId", "is missing. Add it, or set the owner with --user, --project or --scope")
    if scope in ("User", "Project") and not fields.get(name := f"{scope.lower()}Id"):
        raise InvalidInput(name, f"is missing, and {scope} scope needs it. Add it, or use --{scope.lower()}")


def encode_canonical_json(value: Any) -> bytes:
    """Encode `value` so that key order, time zones and Unicode normalization do not affect the result."""
    text = json.dumps(value, ensure_ascii=False, sort_keys=True, default=_serialize_value)
    return unicodedata.normalize("NFC", text).encode(errors="backslashreplace")


def _serialize_value(value: object) -> str:
    return str(value.astimezone(UTC) if isinstance(value, datetime) else value)


@contextmanager
def add_error_location(location: str) -> Iterator[None]:
    try:
        yield
    except (InvalidInput, TooLarge, Conflict, Forbidden) as error:
        raise InvalidInput(location, str(error)) from None
    except RecursionError:
        raise InvalidInput(location, "is nested too deeply") from None
