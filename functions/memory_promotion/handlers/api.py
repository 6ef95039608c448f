"""The Lambda function behind every route of the HTTP API."""

import threading
from typing import Any
from urllib.parse import quote

from memory_promotion.bootstrap import Service
from memory_promotion.domain.errors import Forbidden, Throttled
from memory_promotion.domain.identity import Principal
from memory_promotion.handlers.error_responses import build_error_response
from memory_promotion.handlers.resolver import PATH_PARAMETER_PATTERN, Resolver
from memory_promotion.handlers.routes.request_context import RequestContext, current_request
from memory_promotion.wiring import ROUTES, Route

_ROUTES_BY_KEY = {route.key: route for route in ROUTES}
# The routes of the form /literal/{parameter}, keyed by HTTP method and literal segment.
_COLLECTION_ROUTES = {
    (route.method, segments[1]): route
    for route in ROUTES
    if len(segments := route.path.split("/")) == 3 and PATH_PARAMETER_PATTERN.fullmatch(segments[2])
}
_thread_resolvers = threading.local()


def handle(event: dict[str, Any], context: Any, service: Service) -> dict[str, Any]:
    route, path_parameters = _select_route(event)
    principal = Principal.model_validate_json(event["requestContext"]["authorizer"]["lambda"]["principal"])
    try:
        principal.require_permission(*route.permissions)
        service.rate_limit.admit_request(service.ports, principal.tenant_id)
    except (Forbidden, Throttled) as error:
        return build_error_response(error)

    # Rebuild the path from the route whose scopes were checked, so that no id can match another route.
    path = PATH_PARAMETER_PATTERN.sub(
        lambda match: quote(path_parameters[match[1]], safe=""), route.full_path
    )
    # One resolver per route, so that a cold start imports only the code and models of the requested route.
    resolvers: dict[str, Resolver] = vars(_thread_resolvers)
    if route.key not in resolvers:
        resolvers[route.key] = Resolver([route])
    current_request.set(RequestContext(service.ports, principal))
    return resolvers[route.key].resolve(event | {"rawPath": path}, context)


def _select_route(event: dict[str, Any]) -> tuple[Route, dict[str, str]]:
    """Return the route and its path parameters. A literal first segment takes precedence over `{memoryId}`.

    API Gateway prefers a full match to a greedy one, so it matches /policies/history as /{memoryId}/history.
    """
    route = _ROUTES_BY_KEY[event["routeKey"]]
    parameters = event.get("pathParameters") or {}
    collection_route = _COLLECTION_ROUTES.get((route.method, parameters.get("memoryId", "")))
    suffix = route.path.removeprefix("/{memoryId}").removeprefix("/")
    if collection_route and suffix:
        return collection_route, dict.fromkeys(PATH_PARAMETER_PATTERN.findall(collection_route.path), suffix)
    return route, parameters
