"""Fetches Cognito access tokens, for a machine client or for a user who signs in with a browser."""

import base64
import hashlib
import secrets
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx

from memory_promotion.adapters.aws.cognito import LOOPBACK_CALLBACK_URL
from memory_promotion.domain.errors import SetupError, Unavailable

# Long enough for a first sign-in, which sets a password and a second factor.
_SIGN_IN_TIMEOUT_SECONDS = 600


def fetch_machine_token(sign_in_url: str, client_id: str, secret: str) -> str:
    return _request_access_token(sign_in_url, {"grant_type": "client_credentials"}, (client_id, secret))


def fetch_user_token(sign_in_url: str, client_id: str, open_url: Callable[[str], object]) -> str:
    """Return an access token from the authorization code flow with PKCE. `open_url` gets the sign-in link.

    The request omits `scope`, so Cognito grants all scopes of `client_id`.
    """
    verifier = secrets.token_urlsafe(64)
    state = secrets.token_urlsafe()
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=")
    client_parameters = {"client_id": client_id, "redirect_uri": LOOPBACK_CALLBACK_URL}
    authorization_parameters = {"response_type": "code", "state": state, "code_challenge_method": "S256"}
    callback_parameters: dict[str, str] = {}

    class CallbackHandler(BaseHTTPRequestHandler):
        # A browser may open a speculative connection and send no request on it.
        timeout = 2

        def do_GET(self) -> None:
            query = dict(parse_qsl(urlsplit(self.path).query))
            has_expected_state = query.get("state") == state
            callback_parameters.update(query if has_expected_state else {})
            self.send_response(200 if has_expected_state else 404)
            self.end_headers()
            self.wfile.write(b"You can return to the terminal." if has_expected_state else b"")

        def log_message(self, *_: object) -> None:
            """Log nothing, because the request line contains the authorization code."""

    try:
        server = HTTPServer(("127.0.0.1", urlsplit(LOOPBACK_CALLBACK_URL).port or 80), CallbackHandler)
    except OSError as error:
        raise SetupError(f"Cannot listen on {LOOPBACK_CALLBACK_URL}: {error.strerror}.") from error
    with server:
        open_url(
            f"{sign_in_url}/oauth2/authorize?"
            + urlencode(client_parameters | authorization_parameters | {"code_challenge": challenge})
        )
        server.timeout = 1
        deadline = time.monotonic() + _SIGN_IN_TIMEOUT_SECONDS
        while not callback_parameters and time.monotonic() < deadline:
            server.handle_request()
    if "code" not in callback_parameters:
        raise SetupError(f"The sign-in failed: {callback_parameters.get('error', 'it timed out')}.")
    grant = {
        "grant_type": "authorization_code",
        "code": callback_parameters["code"],
        "code_verifier": verifier,
    }
    return _request_access_token(sign_in_url, client_parameters | grant)


def _request_access_token(sign_in_url: str, form: dict[str, str], auth: tuple[str, str] | None = None) -> str:
    try:
        response = httpx.post(f"{sign_in_url}/oauth2/token", data=form, auth=auth, timeout=30)
    except httpx.HTTPError as error:
        raise Unavailable(f"{sign_in_url} cannot be reached. A new domain takes a few minutes.") from error
    if not response.is_success:
        raise SetupError(f"Cognito returned status {response.status_code}: {response.text[:200]}")
    return str(response.json()["access_token"])
