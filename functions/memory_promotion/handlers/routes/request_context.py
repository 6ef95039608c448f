"""Gives each route the current principal and ports, and parses the ids in its path."""

from contextvars import ContextVar
from typing import Annotated, NamedTuple
from urllib.parse import unquote
from uuid import UUID

from aws_lambda_powertools.event_handler.openapi.params import Path
from pydantic import TypeAdapter, ValidationError

from memory_promotion.domain.errors import InvalidInput, NotFound
from memory_promotion.domain.fields import CallerId
from memory_promotion.domain.identity import Principal
from memory_promotion.domain.parsing import describe_validation_error
from memory_promotion.services.ports import Ports


class RequestContext(NamedTuple):
    """The first two arguments of every use case."""

    ports: Ports
    principal: Principal


current_request: ContextVar[RequestContext] = ContextVar("current_request")

MemoryId = Annotated[str, Path(alias="memoryId")]
_CALLER_ID = TypeAdapter[str](CallerId)


def parse_caller_id(field: str, path_segment: str) -> str:
    try:
        return _CALLER_ID.validate_python(unquote(path_segment))
    except ValidationError as error:
        raise InvalidInput(field, describe_validation_error(error.errors()[0])) from None


def parse_uuid(path_segment: str, resource: str = "memory") -> UUID:
    try:
        return UUID(path_segment)
    except ValueError:
        raise NotFound(f"{resource}Id: no {resource} has this id. Ids are UUIDs.") from None
