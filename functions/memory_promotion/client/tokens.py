"""The sources of a client's access token: a string, a function or OAuth client credentials."""

import re
import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from copy import copy
from inspect import isawaitable
from urllib.parse import quote_plus

import httpx
from pydantic import BaseModel, Field, ValidationError

from memory_promotion.client.errors import is_transient_error, parse_error_response
from memory_promotion.client.sans_io import Pause, Steps
from memory_promotion.domain.errors import Unauthenticated, Unavailable

type RequestSender = Callable[[httpx.Request], Steps[httpx.Response]]

_OAUTH_ERROR = re.compile(r'"error"\s*:\s*"(\w{1,40})"')


class _TokenResponse(BaseModel, hide_input_in_errors=True):
    access_token: str = Field(min_length=1)
    expires_in: float = 3_600


class ClientCredentials:
    """OAuth client credentials. For Cognito, `token_url` is the sign-in URL plus `/oauth2/token`."""

    def __init__(self, token_url: str, client_id: str, secret: str, scopes: Sequence[str] = ()) -> None:
        form = {"grant_type": "client_credentials"} | ({"scope": " ".join(scopes)} if scopes else {})
        # RFC 6749, 2.3.1: the issuer URL-decodes `client_id` and `secret`, so an unencoded "+" would become a
        # space.
        basic_auth = httpx.BasicAuth(quote_plus(client_id), quote_plus(secret))
        self._request = next(basic_auth.auth_flow(httpx.Request("POST", token_url, data=form)))
        self._token = ""
        self._refresh_at = 0.0
        self._last_error: Unauthenticated | Unavailable | None = None
        self._fetch_lock = threading.Lock()

    def get_token(self, send_request: RequestSender, rejected_token: str | None) -> Steps[str]:
        """Return the cached token, or fetch one if it is about to expire or equals `rejected_token`.

        Concurrent threads and tasks share one fetch, because Cognito charges for each token.
        """
        previous_error = self._last_error
        while not self._token or self._token == rejected_token or time.time() >= self._refresh_at:
            # Raise the error of a fetch that failed while this caller waited. Otherwise each waiting caller
            # would fetch in turn, and their timeouts would add up.
            if self._last_error and self._last_error is not previous_error:
                raise copy(self._last_error)
            # A blocking `acquire` would block the event loop.
            if not self._fetch_lock.acquire(blocking=False):
                yield Pause(0.02)
                continue
            try:
                token_response = _parse_token_response((yield from send_request(self._request)))
                self._token = token_response.access_token
                self._refresh_at = time.time() + 0.9 * token_response.expires_in
                break
            except (Unauthenticated, Unavailable) as error:
                self._last_error = error
                raise
            finally:
                self._fetch_lock.release()
        return self._token


type TokenSource = str | Callable[[], str | Awaitable[str]] | ClientCredentials


def resolve_token(
    source: TokenSource, send_request: RequestSender, rejected_token: str | None = None
) -> Steps[str]:
    if isinstance(source, ClientCredentials):
        return (yield from source.get_token(send_request, rejected_token))
    value = source() if callable(source) else source
    token: str = ((yield value) if isawaitable(value) else value).strip()
    # httpx would include an invalid header value, and so the token, in its error message.
    if not re.fullmatch(r"[!-~]+", token):
        raise Unauthenticated(
            "The token is empty, or contains a space or a character outside printable ASCII."
        )
    return token


def _parse_token_response(response: httpx.Response) -> _TokenResponse:
    if is_transient_error(response) or response.is_server_error:
        raise parse_error_response(response)
    try:
        return _TokenResponse.model_validate_json(response.content)
    except ValidationError:
        match = _OAUTH_ERROR.search(response.text)
        cause = match[1] if match else f"status {response.status_code}"
        raise Unauthenticated(
            f"{response.url.host} returned no token ({cause}). Check the token URL, client id and secret."
        ) from None
