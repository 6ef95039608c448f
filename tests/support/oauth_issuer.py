"""An OAuth issuer for one public client, as strict as RFC 6749 and RFC 7636 allow."""

import base64
import hashlib
import json
import re
import secrets
from contextlib import contextmanager
from urllib.parse import urlencode

from werkzeug import Request, Response
from werkzeug.utils import redirect

from memory_promotion.local.http_server import get_listener_url, open_listener, start_http_server

CLIENT_ID = "console"
SCOPE = "factory.memory/read factory.memory/review"


class OAuthIssuer:
    def __init__(self, origin, token_factory):
        self.origin = origin
        self.callback_url = f"{origin}/console"
        self.token_factory = token_factory
        self.challenges = {}
        self.refresh_tokens = set()
        self.grant_types = []
        self.is_access_denied = self.is_signed_out = False

    def handle_request(self, request):
        routes = {
            "GET /authorize": self._handle_authorize,
            "POST /token": self._handle_token,
            "GET /logout": self._handle_logout,
        }
        return routes.get(f"{request.method} {request.path}", lambda _: Response(status=404))(request)

    def _handle_authorize(self, request):
        parameters = request.args.to_dict()
        state = parameters.pop("state", "")
        challenge = parameters.pop("code_challenge", "")
        expected_parameters = {
            "client_id": CLIENT_ID,
            "redirect_uri": self.callback_url,
            "scope": SCOPE,
            "audience": "ours",
        }
        expected_parameters |= {"response_type": "code", "code_challenge_method": "S256"}
        if parameters != expected_parameters or not state or not re.fullmatch(r"[\w-]{43}", challenge):
            return Response("invalid_request", 400)
        self.challenges[code := secrets.token_urlsafe()] = challenge
        callback_parameters = {"error": "access_denied"} if self.is_access_denied else {"code": code}
        return redirect(f"{self.callback_url}?{urlencode(callback_parameters | {'state': state})}")

    def _handle_token(self, request):
        form = request.form.to_dict()
        is_form = request.mimetype == "application/x-www-form-urlencoded"
        body = {"error": "invalid_grant"}
        if is_form and form.get("client_id") == CLIENT_ID and self._redeem_grant(form):
            self.grant_types.append(form["grant_type"])
            self.refresh_tokens.add(refresh_token := secrets.token_urlsafe())
            body = {
                "access_token": self.token_factory(),
                "refresh_token": refresh_token,
                "token_type": "Bearer",
            }
        headers = {"Access-Control-Allow-Origin": self.origin}
        return Response(json.dumps(body), 400 if "error" in body else 200, headers)

    def _redeem_grant(self, form):
        """Return whether the grant is valid, and consume it: codes and refresh tokens are single-use."""
        if form.get("grant_type") == "refresh_token":
            is_valid = form.get("refresh_token") in self.refresh_tokens
            self.refresh_tokens.discard(form.get("refresh_token"))
            return is_valid
        verifier = form.get("code_verifier", "")
        digest = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
        return (
            self.challenges.pop(form.get("code"), None) == digest
            and re.fullmatch(r"[\w.~-]{43,128}", verifier)
            and (form.get("grant_type"), form.get("redirect_uri"))
            == ("authorization_code", self.callback_url)
        )

    def _handle_logout(self, _):
        self.is_signed_out = True
        return redirect(self.callback_url)


@contextmanager
def run_oauth_issuer(origin, token_factory):
    """Yield the issuer, and the console's JSON setting for it."""
    issuer = OAuthIssuer(origin, token_factory)
    with (
        open_listener(0) as listener,
        start_http_server(Request.application(issuer.handle_request), listener, 1),
    ):
        url = get_listener_url(listener)
        urls = {"authorize_url": f"{url}/authorize?audience=ours", "token_url": f"{url}/token"}
        urls["sign_out_url"] = f"{url}/logout"
        yield issuer, json.dumps({"client_id": CLIENT_ID, "scope": SCOPE, **urls})
