"""Retries a request after a transient failure, if it is idempotent or the service has not processed it."""

import random
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus

import httpx

from memory_promotion.client.errors import is_transient_error
from memory_promotion.client.sans_io import Pause, Steps
from memory_promotion.domain.errors import Unavailable

MAX_RETRY_AFTER_SECONDS = 30
# After these errors, no part of the request has been sent.
_CONNECTION_ERRORS = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)


def send_with_retries(request: httpx.Request, retries: int, is_idempotent: bool) -> Steps[httpx.Response]:
    """Send `request`, with up to `retries` retries after transient failures.

    Unless `is_idempotent`, retry only if the service cannot have processed the request.
    """
    attempt = 0
    while True:
        result: httpx.Response | httpx.RequestError = yield request
        if isinstance(result, httpx.Response):
            retry_after = _parse_retry_after(result)
            is_safe_to_retry = is_idempotent or result.status_code == HTTPStatus.TOO_MANY_REQUESTS
            if (
                attempt >= retries
                or not (is_safe_to_retry and is_transient_error(result))
                or retry_after > MAX_RETRY_AFTER_SECONDS
            ):
                return result
        else:
            retry_after = 0
            is_safe_to_retry = is_idempotent or isinstance(result, _CONNECTION_ERRORS)
            if attempt >= retries or not is_safe_to_retry:
                message = f"No response from {request.url.netloc.decode()} ({_describe_error(result)})."
                if not is_safe_to_retry:
                    message += " It may have acted on the request: check before sending it again."
                raise Unavailable(message) from result
        yield Pause(retry_after + compute_backoff_seconds(attempt))
        attempt += 1


def compute_backoff_seconds(attempt: int) -> float:
    """Return an exponential backoff for `attempt`, with jitter to spread out concurrent callers' retries."""
    return random.uniform(0.5, 1) * min(0.25 * 2.0**attempt, 8)


def _describe_error(error: httpx.RequestError) -> str:
    """Return the type of `error`, or the message of a `ConnectError`.

    That message distinguishes DNS, port and certificate failures, and contains no request data.
    """
    return (isinstance(error, httpx.ConnectError) and str(error)) or type(error).__name__


def _parse_retry_after(response: httpx.Response) -> float:
    """Return the seconds in the `Retry-After` header, which is a number or an HTTP date, or else 0."""
    header = response.headers.get("Retry-After", "0")
    try:
        retry_at = None if header.isdecimal() else parsedate_to_datetime(header)
        return max((retry_at - datetime.now(UTC)).total_seconds(), 0) if retry_at else float(header)
    except ValueError, TypeError:
        return 0
