"""Resolves the owner of each file record, and rejects files that would merge several people's records."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from memory_promotion.cli.files.record_fields import (
    ID_FIELD_ALIASES,
    extract_known_fields,
    normalize_field_name,
    parse_id,
)
from memory_promotion.domain.errors import InvalidInput
from memory_promotion.domain.excerpts.speakers import is_verified_speaker
from memory_promotion.domain.identity import Principal
from memory_promotion.domain.runs.message_parser import get_message_author, is_user_message

# Normalized names of objects that describe their record. An id in any other object may be a third party's.
_DESCRIPTIVE_OBJECTS = {"metadata", "meta", "info", "task", "context", "config", "configurable", "session"}
_DESCRIPTIVE_OBJECTS |= {"attributes", "properties"}
_PERSON = (
    "(?:end|external|app)?(?:user|customer|member|person|people|patient|visitor|owner|actor|author|sender"
    "|speaker|creator|contact|participant|student|learner|pupil|employee|subscriber|guest|caller|requester"
    "|requestor|reporter|submitter|buyer|shopper|player|passenger|candidate|applicant|attendee|respondent)s?"
    "|(?:created|sent|written|authored|submitted|requested|started|opened|initiated|owned) ?by"
)
# Words that identify a person only when `_IDENTIFIER` follows: `client` alone is an application.
_PERSON_QUALIFIER = "client|account|from|profile|lead|staff|worker|driver|teacher|human"
_IDENTIFIER = "(?:id|uu?id|guid|key|ref|number|no|handle|login|(?:display |full |user ?)?name|email)s?"
# Matches the last tokens of a path, so `customer_id`, `customerId` and `customer.id` are equivalent.
_PERSON_FIELD = re.compile(
    rf"\b(?:(?:{_PERSON})(?: ?{_IDENTIFIER})?|(?:{_PERSON_QUALIFIER}) ?{_IDENTIFIER}"
    r"|(?:distinct|anonymous|identity|principal|wa) ?id|uid|e ?mail(?: address)?|phone(?: ?number)?)\Z"
)
_NAME_TOKEN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# The service uses these fields to distinguish the speakers within one run.
_SPEAKER_FIELD = re.compile(r"(?:author|sender|speaker|from)(?:name|username)?")
_MAX_PATH_LENGTH = 6

type _Path = tuple[str, ...]


class OwnerResolver:
    """Resolves and checks each record's owner. Share one instance, to find conflicts between files."""

    def __init__(self, defaults: Mapping[str, Any], principal: Principal | None = None) -> None:
        self.nested_id_fields: set[str] = set()
        self._defaults = defaults
        self._principal = principal
        self._first_person_ids: dict[tuple[str | None, str], set[Any]] = {}
        self._owners_by_run_id: dict[str, tuple[str | None, str | None]] = {}
        self._wrapper: dict[str, Any] | None = None
        self._wrapper_ids: dict[str, Any] = {}
        self._wrapper_scalars: list[tuple[_Path, Any]] = []

    def resolve_ids(
        self, fields: dict[str, Any], record: dict[str, Any], wrapper: dict[str, Any] | None
    ) -> dict[str, Any]:
        """Return `fields` with missing ids taken from `record`'s nested objects, `wrapper` or the defaults.

        Those three take precedence in that order.
        """
        if wrapper is not self._wrapper:
            self._wrapper = wrapper
            self._wrapper_ids = extract_known_fields(wrapper or {}, ID_FIELD_ALIASES, set())
            self._wrapper_scalars = [
                (path, value) for path, value in _iterate_scalars(wrapper or {}) if _is_id_path(path)
            ]
        # Only memories, which have `text`, inherit the wrapper's `runId`. Conversations that shared one
        # `runId` would replace each other.
        inherited_ids = {
            name: value for name, value in self._wrapper_ids.items() if name != "runId" or "text" in fields
        }
        if "userId" not in fields:
            scalars = list(_iterate_scalars(record))
            if user_id := (
                self._resolve_nested_id(scalars, "userId")
                or inherited_ids.get("userId")
                or self._resolve_nested_id(self._wrapper_scalars, "userId")
            ):
                inherited_ids["userId"] = user_id
            else:
                self._check_single_person([*scalars, *self._wrapper_scalars], None)
                if "projectId" not in fields and (
                    project_id := self._resolve_nested_id(scalars, "projectId")
                    or self._resolve_nested_id(self._wrapper_scalars, "projectId")
                ):
                    inherited_ids["projectId"] = project_id
        return {**self._defaults, **inherited_ids, **fields}

    def check_message_authors(self, messages: list[dict[str, Any]], user_id: str | None) -> None:
        """Raise `InvalidInput` if `user_id` would own the messages of different people, across all runs read.

        Call this for a run without its own `userId`.
        """
        user_messages = list(filter(is_user_message, messages))
        for message in user_messages:
            for path, value in _iterate_scalars(message, ("messages[]",)):
                if not _SPEAKER_FIELD.fullmatch(normalize_field_name("".join(path[1:]))):
                    self._check_single_person([(path, value)], user_id)
        speakers = set(map(get_message_author, user_messages))
        if user_id and len(speakers) == 1 and (speaker := speakers.pop()):
            person_id = user_id if is_verified_speaker(speaker, user_id) else speaker
            self._check_person_unchanged("messages[].name", {person_id}, user_id)

    def check_access(
        self, run_id: str | None, user_id: str | None, project_id: str | None, agent_id: str | None
    ) -> None:
        """Raise if the token has no access to these ids, or another owner's record already used `run_id`.

        The service has the same checks, but would fail only after earlier records had been sent.
        """
        if self._principal:
            self._principal.get_caller_access(user_id, project_id, agent_id)
        if run_id is None:
            return
        first_user_id, first_project_id = self._owners_by_run_id.get(run_id, (user_id, project_id))
        omits_project = user_id and None in (project_id, first_project_id)
        if user_id != first_user_id or not (project_id == first_project_id or omits_project):
            raise InvalidInput(
                "runId", "is already used by a record of another user or project. Make it unique"
            )
        self._owners_by_run_id[run_id] = (user_id, first_project_id or project_id)

    def _resolve_nested_id(self, scalars: list[tuple[_Path, Any]], name: str) -> Any:
        """Return the id `name` from a descriptive object, as in `metadata.user_id`, or None.

        Add the id's path to `nested_id_fields`. Raise `InvalidInput` if `scalars` has two different values
        for it.
        """
        values_by_field = {
            ".".join(path): value
            for path, value in scalars
            if len(path) > 1 and _get_id_name([normalize_field_name(key) for key in path]) == name
        }
        fields_by_id = {parse_id(field, value): field for field, value in values_by_field.items()}
        if len(fields_by_id) > 1:
            first_field, second_field, *_ = fields_by_id.values()
            raise InvalidInput(second_field, f"sets a different {name} from {first_field}")
        self.nested_id_fields.update(fields_by_id.values())
        return next(iter(fields_by_id), None)

    def _check_single_person(self, scalars: list[tuple[_Path, Any]], user_id: str | None) -> None:
        values_by_field: dict[str, set[Any]] = {}
        for path, value in scalars:
            if _is_person_path(path):
                values_by_field.setdefault(".".join(path), set()).add(value)
        for field, values in values_by_field.items():
            self._check_person_unchanged(field, values, user_id)

    def _check_person_unchanged(self, field: str, values: set[Any], user_id: str | None) -> None:
        """Record the first `values` of `field` for `user_id`. Raise `InvalidInput` if later ones differ."""
        if self._first_person_ids.setdefault((user_id, field), values) != values:
            raise InvalidInput(
                field[:128],
                "differs between records that would share one owner. "
                "Give each record a userId, or remove this field",
            )


def _iterate_scalars(value: Any, path: _Path = ()) -> Iterator[tuple[_Path, Any]]:
    """Yield the path and value of each number and non-empty string in `value`, which is at `path`.

    Descend into objects, dotted keys, JSON-encoded descriptive objects, and lists of people.
    """
    is_descriptive = bool(path) and normalize_field_name(path[-1]) in _DESCRIPTIVE_OBJECTS
    if isinstance(value, str) and is_descriptive:
        with suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, dict) and len(path) < _MAX_PATH_LENGTH:
        for key, item in value.items():
            yield from _iterate_scalars(item, (*path, *key.split(".")))
    elif isinstance(value, list) and is_descriptive:
        # OTLP encodes an attribute as {"key": "user.id", "value": {"stringValue": "ada"}}.
        for pair in value:
            if isinstance(pair, dict) and isinstance(key := pair.get("key"), str):
                item = pair.get("value")
                item = item.get("stringValue", item.get("intValue")) if isinstance(item, dict) else item
                yield from _iterate_scalars({key: item}, path)
    elif isinstance(value, list) and _is_person_path(path) and len(path) < _MAX_PATH_LENGTH:
        for item in value:
            yield from _iterate_scalars(item, (*path[:-1], f"{path[-1]}[]"))
    elif type(value) in (str, int, float) and value != "":
        yield path, value


@lru_cache(maxsize=1_024)
def _is_person_path(path: _Path) -> bool:
    tokens = _NAME_TOKEN.findall(" ".join(key[-64:] for key in path[-2:]))
    return _PERSON_FIELD.search(" ".join(tokens).lower()) is not None


def _is_id_path(path: _Path) -> bool:
    return _is_person_path(path) or normalize_field_name(path[-1]) in ID_FIELD_ALIASES


def _get_id_name(normalized_path: list[str]) -> str | None:
    *parents, key = normalized_path
    if key == "id":
        key = parents.pop()
    return ID_FIELD_ALIASES.get(key) if _DESCRIPTIVE_OBJECTS.issuperset(parents) else None
