"""Maps errors to HTTP responses. No other module does."""

from http import HTTPStatus
from typing import Any

from memory_promotion.domain import errors
from memory_promotion.schemas.common import FieldProblem, Problem

PROBLEM_CONTENT_TYPE = "application/problem+json"

_STATUS_BY_ERROR_TYPE: dict[type[Exception], HTTPStatus] = {
    errors.InvalidInput: HTTPStatus.UNPROCESSABLE_ENTITY,
    errors.TooLarge: HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    errors.Unauthenticated: HTTPStatus.UNAUTHORIZED,
    errors.Forbidden: HTTPStatus.FORBIDDEN,
    errors.NotFound: HTTPStatus.NOT_FOUND,
    errors.Conflict: HTTPStatus.CONFLICT,
    errors.Unavailable: HTTPStatus.SERVICE_UNAVAILABLE,
    errors.ModelFault: HTTPStatus.SERVICE_UNAVAILABLE,
}
_HEADERS_BY_STATUS = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "5"},
}


def build_error_response(error: Exception) -> dict[str, Any]:
    if isinstance(error, errors.InvalidInput):
        status = HTTPStatus.BAD_REQUEST if error.reason == "malformed" else HTTPStatus.UNPROCESSABLE_ENTITY
        return build_problem_response(
            status, str(error), [FieldProblem(field=error.field, message=error.message)]
        )
    if isinstance(error, errors.Throttled):
        response = build_problem_response(HTTPStatus.TOO_MANY_REQUESTS, str(error))
        response["headers"]["Retry-After"] = str(error.retry_after)
        return response
    for error_type, status in _STATUS_BY_ERROR_TYPE.items():
        if isinstance(error, error_type):
            return build_problem_response(status, str(error))
    return build_problem_response(
        HTTPStatus.INTERNAL_SERVER_ERROR, "An internal error occurred. See the service log for details."
    )


def build_problem_response(
    status: HTTPStatus, detail: str, field_errors: list[FieldProblem] | None = None
) -> dict[str, Any]:
    body = Problem(title=status.phrase, status=status, detail=detail, errors=field_errors)
    return {
        "statusCode": status.value,
        "headers": {"Content-Type": PROBLEM_CONTENT_TYPE} | _HEADERS_BY_STATUS.get(status, {}),
        "body": body.model_dump_json(exclude_none=True),
    }
