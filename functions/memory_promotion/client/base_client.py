"""Makes API calls, with authentication, retries, response parsing and error mapping."""

import time
from collections.abc import Callable, Mapping
from copy import copy
from functools import partial
from http import HTTPStatus
from typing import Any, Self

import httpx
from pydantic import BaseModel, ValidationError

from memory_promotion.client import tokens
from memory_promotion.client.arguments import encode_json_body, serialize_fields, to_jsonable
from memory_promotion.client.errors import ServiceFault, parse_error_response
from memory_promotion.client.retries import send_with_retries
from memory_promotion.client.sans_io import PageFetcher, Pause, Steps
from memory_promotion.domain.errors import SetupError, TooLarge, Unavailable
from memory_promotion.domain.fields import MAX_BODY_BYTES
from memory_promotion.schemas.common import Page

_BASE_PATH = "/factory/memory"
# Slightly longer than API Gateway's timeout, so that its error response arrives.
DEFAULT_TIMEOUT_SECONDS = 35.0
# Enough for a paused Aurora cluster to resume, given the service's `Retry-After` of five seconds.
DEFAULT_RETRY_COUNT = 4


class BaseClient:
    def __init__(self, url: str, token: tokens.TokenSource, timeout: float, retries: int) -> None:
        if not url.startswith(("http://", "https://")):
            raise SetupError("The service's URL must begin with https:// or http://.")
        self.url = url.rstrip("/").removesuffix(_BASE_PATH) + _BASE_PATH
        self._token = token
        self._timeout = httpx.Timeout(timeout)
        self._retries = retries

    def with_limits(self, *, timeout: float, retries: int) -> Self:
        """Return a copy with another `timeout` and `retries`.

        The copy shares this client's connections and token. Close only the original.
        """
        client_copy = copy(self)
        client_copy._timeout = httpx.Timeout(timeout)
        client_copy._retries = retries
        return client_copy

    def _call_api[Model: BaseModel](
        self,
        response_type: type[Model],
        method: str,
        path: str,
        fields: Mapping[str, Any],
        is_idempotent: bool = False,
    ) -> Steps[Model]:
        """Call `path` with `fields` as the body or query string, and parse the response as `response_type`.

        GET and PUT are treated as idempotent regardless of `is_idempotent`. After a 401 response, the request
        is sent once more if the token can be renewed.
        """
        request = self._build_request(method, path, fields)
        send_request = partial(self._send_request, is_idempotent=is_idempotent or method in ("GET", "PUT"))
        send_token_request = partial(self._send_request, is_idempotent=True)

        token = yield from tokens.resolve_token(self._token, send_token_request)
        request.headers["Authorization"] = f"Bearer {token}"
        response = yield from send_request(request)
        if response.status_code == HTTPStatus.UNAUTHORIZED:
            renewed_token = yield from tokens.resolve_token(
                self._token, send_token_request, rejected_token=token
            )
            if renewed_token != token:
                request.headers["Authorization"] = f"Bearer {renewed_token}"
                response = yield from send_request(request)
        if not response.is_success:
            raise parse_error_response(response)
        try:
            return response_type.model_validate_json(response.content)
        except ValidationError as error:
            raise ServiceFault(
                f"{self.url} returned a response that this client cannot parse. Check the URL."
            ) from error

    def _build_page_fetcher[Model: BaseModel](
        self, page_type: type[Page[Model]], path: str, fields: Mapping[str, Any], method: str = "GET"
    ) -> PageFetcher[Model]:
        return lambda cursor: self._call_api(
            page_type, method, path, {**fields, "cursor": cursor}, is_idempotent=True
        )

    def _fetch_all_pages[Model: BaseModel](
        self,
        response_type: type[Model],
        items_field: str,
        path: str,
        fields: Mapping[str, Any],
        method: str = "GET",
    ) -> Steps[Model]:
        """Return the first page, with the list `items_field` extended by that of every later page."""
        first_page = page = yield from self._call_api(response_type, method, path, fields, is_idempotent=True)
        while cursor := dict(page)["next_cursor"]:
            page = yield from self._call_api(
                response_type, method, path, {**fields, "cursor": cursor}, is_idempotent=True
            )
            getattr(first_page, items_field).extend(getattr(page, items_field))
        return first_page.model_copy(update={"next_cursor": None})

    def _poll_while_pending[Model: BaseModel](
        self, resource_name: str, fetch_status: Callable[[], Steps[Model]], timeout: float
    ) -> Steps[Model]:
        """Call `fetch_status` until its response is not pending, and return that response.

        Raise `Unavailable` after `timeout` seconds. If `timeout` is 0, return the first response.
        """
        deadline = time.monotonic() + timeout
        delay_seconds = 0.05
        while dict(response := (yield from fetch_status()))["status"] == "pending" and timeout:
            if time.monotonic() >= deadline:
                raise Unavailable(
                    f"The {resource_name} is still pending after {timeout:g} seconds. Retry later."
                )
            delay_seconds = min(delay_seconds * 1.5, 2)
            yield Pause(delay_seconds)
        return response

    def _build_request(self, method: str, path: str, fields: Mapping[str, Any]) -> httpx.Request:
        if method in ("GET", "DELETE"):
            return httpx.Request(method, self.url + path, params=to_jsonable(serialize_fields(fields)))
        if len(body := encode_json_body(fields)) > MAX_BODY_BYTES:
            raise TooLarge(f"The body is over the limit of {MAX_BODY_BYTES // 2**20} MiB.")
        return httpx.Request(
            method, self.url + path, content=body, headers={"Content-Type": "application/json"}
        )

    def _send_request(self, request: httpx.Request, is_idempotent: bool) -> Steps[httpx.Response]:
        request.headers["User-Agent"] = "memory-promotion"
        request.extensions["timeout"] = self._timeout.as_dict()
        return send_with_retries(request, self._retries, is_idempotent)
