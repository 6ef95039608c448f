"""Emulates API Gateway: matches a route, calls the authorizer, and invokes the API function."""

import base64
import json
import re
from http import HTTPStatus
from typing import Any
from wsgiref.types import WSGIApplication

from werkzeug import Request, Response

from memory_promotion.bootstrap import Service
from memory_promotion.domain.errors import MemoryPromotionError
from memory_promotion.domain.identity import Principal
from memory_promotion.handlers import api, authorizer, console
from memory_promotion.handlers.error_responses import build_error_response, build_problem_response
from memory_promotion.handlers.resolver import PATH_PARAMETER_PATTERN
from memory_promotion.local.concurrency import TenantSemaphores
from memory_promotion.wiring import BASE_PATH, CONSOLE_PATH, ROUTES, Route

MAX_REQUESTS_PER_TENANT = 4


def _compile_route_pattern(route: Route) -> re.Pattern[str]:
    def build_named_group(parameter: re.Match[str]) -> str:
        return f"(?P<{parameter[1]}>{'.+' if '+' in parameter[0] else '[^/]+'})"

    return re.compile(PATH_PARAMETER_PATTERN.sub(build_named_group, route.full_path) + "/?", re.DOTALL)


# The most specific route matches first: the one with the longest prefix before its first parameter.
_ROUTE_PATTERNS = [
    (route, _compile_route_pattern(route))
    for route in sorted(ROUTES, key=lambda route: -(route.path + "{").index("{"))
]
_CONSOLE_PATTERN = re.compile(f"{CONSOLE_PATH}(?:/(?P<file>.*))?")


def create_gateway_app(service: Service) -> WSGIApplication:
    semaphores = TenantSemaphores(MAX_REQUESTS_PER_TENANT)

    @Request.application
    def handle_request(request: Request) -> Response:
        try:
            response = (
                _check_health(service)
                if request.path == "/health"
                else _route_request(request, service, semaphores)
            )
        except MemoryPromotionError as error:
            response = build_error_response(error)
        return Response(response["body"], response["statusCode"], response["headers"])

    return handle_request


def _check_health(service: Service) -> dict[str, Any]:
    service.ports.database.execute_query("SELECT to_jsonb(true)")
    return {
        "statusCode": 200,
        "headers": {"Content-Type": "application/json"},
        "body": json.dumps({"status": "ok"}),
    }


def _route_request(request: Request, service: Service, semaphores: TenantSemaphores) -> dict[str, Any]:
    if request.method == "GET" and (console_match := _CONSOLE_PATTERN.fullmatch(request.path)):
        return console.handle(_build_gateway_event(request, "", console_match.groupdict()))
    matches = [
        (route, match) for route, pattern in _ROUTE_PATTERNS if (match := pattern.fullmatch(request.path))
    ]
    for route, match in matches:
        if route.method == request.method:
            event = _build_gateway_event(request, route.key, match.groupdict())
            authorization = authorizer.handle(event, None, service)
            event["requestContext"]["authorizer"] = {"lambda": authorization["context"]}
            principal = Principal.model_validate_json(authorization["context"]["principal"])
            with semaphores.get_semaphore(principal.tenant_id):
                return api.handle(event, None, service)
    if not matches:
        return build_problem_response(
            HTTPStatus.NOT_FOUND, f"There is no such route. The API is under {BASE_PATH}."
        )
    allowed_methods = ", ".join(sorted({route.method for route, _ in matches}))
    response = build_problem_response(HTTPStatus.METHOD_NOT_ALLOWED, f"This route accepts {allowed_methods}.")
    response["headers"]["Allow"] = allowed_methods
    return response


def _build_gateway_event(request: Request, route_key: str, path_parameters: dict[str, str]) -> dict[str, Any]:
    """Return an API Gateway event in payload format 2.0."""
    return {
        "version": "2.0",
        "routeKey": route_key,
        "rawPath": request.path,
        "rawQueryString": request.query_string.decode("latin-1"),
        "queryStringParameters": {name: ",".join(values) for name, values in request.args.lists()},
        "pathParameters": path_parameters,
        "headers": {name.lower(): value for name, value in request.headers},
        "requestContext": {"http": {"method": request.method, "path": request.path}, "stage": "$default"},
        "body": base64.b64encode(request.get_data()).decode(),
        "isBase64Encoded": True,
    }
