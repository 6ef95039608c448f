"""Converts an error response to the exception that the service raised."""

from http import HTTPStatus

import httpx
from pydantic import ValidationError

from memory_promotion.domain import errors
from memory_promotion.schemas.common import Problem


class ServiceFault(errors.MemoryPromotionError):
    """The service had an internal error, or the response did not come from the service."""


_ERROR_TYPES_BY_STATUS: dict[int, type[errors.MemoryPromotionError]] = {
    HTTPStatus.UNAUTHORIZED: errors.Unauthenticated,
    HTTPStatus.FORBIDDEN: errors.Forbidden,
    HTTPStatus.NOT_FOUND: errors.NotFound,
    HTTPStatus.CONFLICT: errors.Conflict,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: errors.TooLarge,
    HTTPStatus.TOO_MANY_REQUESTS: errors.Unavailable,
    HTTPStatus.BAD_GATEWAY: errors.Unavailable,
    HTTPStatus.SERVICE_UNAVAILABLE: errors.Unavailable,
    HTTPStatus.GATEWAY_TIMEOUT: errors.Unavailable,
}


def is_transient_error(response: httpx.Response) -> bool:
    return _ERROR_TYPES_BY_STATUS.get(response.status_code) is errors.Unavailable


def parse_error_response(response: httpx.Response) -> errors.MemoryPromotionError:
    error_type = _ERROR_TYPES_BY_STATUS.get(response.status_code, ServiceFault)
    try:
        error_body = Problem.model_validate_json(response.content)
    except ValidationError:
        # The error responses of API Gateway and proxies are not problem documents.
        return error_type(f"{response.url.host} returned {response.status_code} {response.reason_phrase}.")
    if error_body.errors:
        field = error_body.errors[0].field
        return errors.InvalidInput(field, error_body.detail.removeprefix(f"{field}: "))
    return error_type(error_body.detail)
