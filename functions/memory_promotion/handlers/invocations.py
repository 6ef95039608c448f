"""Wraps the handlers of deployed functions, to reject invalid tokens and select the tenant's models."""

import json
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from memory_promotion import wiring
from memory_promotion.bootstrap import Service
from memory_promotion.bootstrap.deployed import DeployedService
from memory_promotion.domain.errors import Unauthenticated
from memory_promotion.handlers import console
from memory_promotion.handlers.error_responses import build_error_response

type Payload = dict[str, Any]
type EventHandler = Callable[[Payload, Any, Service], Payload]


def create_lambda_handler(name: str) -> Callable[[Payload, Any], Payload]:
    for function in wiring.FUNCTIONS:
        if function.name == name:
            wrappers = {wiring.API_FUNCTION: _invoke_api, wiring.AUTHORIZER_FUNCTION: _invoke_authorizer}
            invoke = wrappers.get(function, _invoke_task)
            return partial(invoke, import_module(function.module).handle, DeployedService(function.timeout))
    raise AttributeError(name)


def _invoke_authorizer(
    handle: EventHandler, service: DeployedService, event: Payload, context: Any
) -> Payload:
    try:
        return handle(event, context, service)
    except Unauthenticated as error:
        # API Gateway turns a denial into a generic 403. Pass the error on, so that `_invoke_api` returns 401.
        return {"isAuthorized": True, "context": {"refusal": str(error)}}


def _invoke_api(handle: EventHandler, service: DeployedService, event: Payload, context: Any) -> Payload:
    if event.get("routeKey", "").removeprefix("GET ") in wiring.CONSOLE_PATHS:
        return console.handle(event)
    authorizer_context = event["requestContext"]["authorizer"]["lambda"]
    if "refusal" in authorizer_context:
        return build_error_response(Unauthenticated(authorizer_context["refusal"]))
    # API Gateway caches the authorizer's result for minutes, even past the token's expiry.
    if float(authorizer_context["expiresAt"]) <= time.time():
        return build_error_response(Unauthenticated("The token has expired."))
    tenant_id = json.loads(authorizer_context["principal"])["tenant_id"]
    return handle(event, context, service.get_tenant_service(tenant_id))


def _invoke_task(handle: EventHandler, service: DeployedService, event: Payload, context: Any) -> Payload:
    """Call `handle` with the service of the event's tenant, or with `service` for a scheduled invocation."""
    return handle(event, context, service.get_tenant_service(event.get("event", {}).get("tenantId")))
