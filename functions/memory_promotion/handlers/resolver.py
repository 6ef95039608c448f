"""The Powertools resolver, with the routes of `wiring.ROUTES`."""

import base64
import json
import re
from collections.abc import Iterable
from functools import partial
from http import HTTPStatus
from importlib import import_module
from typing import Any

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver, Response
from aws_lambda_powertools.event_handler.middlewares import NextMiddleware
from aws_lambda_powertools.event_handler.openapi.exceptions import RequestValidationError
from aws_lambda_powertools.utilities.data_classes import APIGatewayProxyEventV2

from memory_promotion.domain.errors import InvalidInput
from memory_promotion.domain.parsing import describe_validation_error, format_field_path, parse_json
from memory_promotion.handlers.error_responses import build_error_response, build_problem_response
from memory_promotion.handlers.routes.request_context import current_request
from memory_promotion.schemas.common import FieldProblem
from memory_promotion.wiring import ROUTES, Route

PATH_PARAMETER_PATTERN = re.compile(r"\{(\w+)\+?\}")
_MAX_FIELD_ERRORS = 20
# With ASCII escapes, a page of long texts could exceed Lambda's response limit of 6 MB.
_serialize_json = partial(json.dumps, ensure_ascii=False, separators=(",", ":"))


def import_route_handler(route: Route) -> Any:
    module_name, function_name = route.operation.split(".")
    return getattr(import_module(f"memory_promotion.handlers.routes.{module_name}"), function_name)


class _JsonEvent(APIGatewayProxyEventV2):
    """Parses every body as JSON, because curl sends a form Content-Type by default."""

    @property
    def json_body(self) -> Any:
        body = self.body or ""
        return parse_json(base64.b64decode(body) if self.is_base64_encoded else body.encode())


class Resolver(APIGatewayHttpResolver):
    """Validates a request and dispatches it to one of `routes`. Not thread-safe."""

    def __init__(self, routes: Iterable[Route] = ROUTES) -> None:
        # By default, Powertools reports an invalid response as a client error.
        super().__init__(
            enable_validation=True, response_validation_error_http_code=500, serializer=_serialize_json
        )
        for route in routes:
            operation = import_route_handler(route)
            self.route(
                PATH_PARAMETER_PATTERN.sub(r"<\1>", route.full_path),
                route.method,
                summary=operation.__doc__,
                operation_id=operation.__name__,
                status_code=route.status,
            )(operation)
        self.use([_reject_unknown_parameters])
        self.exception_handler(RequestValidationError)(_handle_validation_error)
        # Powertools would log any other error with its message, which may quote memory text.
        self.exception_handler(Exception)(_handle_error)

    def _to_proxy_event(self, event: dict[str, Any]) -> APIGatewayProxyEventV2:
        # Set an instance attribute: the local runtime's threads would share Powertools' class attribute.
        self.current_event = _JsonEvent(event | {"headers": {"content-type": "application/json"}})
        return self.current_event


def _reject_unknown_parameters(resolver: Resolver, next_middleware: NextMiddleware) -> Response[Any]:
    """Reject unknown query parameters. Powertools ignores them, so a mistyped filter would match all."""
    allowed_names = {
        field.alias
        for parameter in resolver.context["_route"].dependant.query_params
        for field in parameter.type_.model_fields.values()
    }
    for name in resolver.current_event.query_string_parameters.keys() - allowed_names:
        raise InvalidInput(format_field_path([name]), "is not a known query parameter")
    return next_middleware(resolver)


def _handle_validation_error(error: RequestValidationError) -> Response[str]:
    field_errors = []
    for details in error.errors()[:_MAX_FIELD_ERRORS]:
        # `loc` starts with the part of the request, and for a query also with the handler's parameter name.
        prefix_length = 2 if details["loc"][0] == "query" else 1
        field_path = format_field_path(details["loc"][prefix_length:])
        field_errors.append(FieldProblem(field=field_path, message=describe_validation_error(details)))
    message = "; ".join(f"{field_error.field}: {field_error.message}" for field_error in field_errors)
    return _build_powertools_response(
        build_problem_response(HTTPStatus.UNPROCESSABLE_ENTITY, message, field_errors)
    )


def _handle_error(error: Exception) -> Response[str]:
    lambda_response = build_error_response(error)
    if lambda_response["statusCode"] >= HTTPStatus.INTERNAL_SERVER_ERROR:
        current_request.get().ports.telemetry.log_error("request", error)
    return _build_powertools_response(lambda_response)


def _build_powertools_response(lambda_response: dict[str, Any]) -> Response[str]:
    return Response(
        lambda_response["statusCode"], body=lambda_response["body"], headers=lambda_response["headers"]
    )
