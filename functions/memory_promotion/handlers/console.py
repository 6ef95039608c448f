"""Serves the static files of the review console. They contain no data, so they require no token."""

import hashlib
import json
from functools import cache
from http import HTTPStatus
from pathlib import PurePath
from typing import Any
from urllib.parse import urlsplit

from memory_promotion.assets import CONSOLE_DIRECTORY
from memory_promotion.bootstrap.settings import ConsoleSettings, SignInSettings, load_env_settings
from memory_promotion.handlers.error_responses import build_problem_response
from memory_promotion.wiring import BASE_PATH

_CONTENT_TYPE_BY_SUFFIX = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
    ".json": "application/json",
}
# With Trusted Types and no policy, the browser rejects innerHTML and all other DOM injection sinks.
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'; "
    "connect-src 'self'"
)


def handle(event: dict[str, Any]) -> dict[str, Any]:
    file_name = (event.get("pathParameters") or {}).get("file") or "index.html"
    sign_in = load_env_settings(ConsoleSettings).console_sign_in
    body = _format_config(sign_in) if file_name == "config.json" else _load_files().get(file_name)
    if body is None:
        return build_problem_response(HTTPStatus.NOT_FOUND, "The console has no such file.")
    issuer_source = " {0.scheme}://{0.netloc}".format(urlsplit(sign_in.token_url)) if sign_in else ""
    headers = {
        "Content-Type": f"{_CONTENT_TYPE_BY_SUFFIX[PurePath(file_name).suffix]}; charset=utf-8",
        "Content-Security-Policy": _CONTENT_SECURITY_POLICY + issuer_source,
        "Cross-Origin-Opener-Policy": "same-origin",
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
        # Revalidate on every request, so that no browser mixes the modules of two versions.
        "Cache-Control": "no-cache",
        "ETag": f'"{hashlib.sha256((body + issuer_source).encode()).hexdigest()[:32]}"',
    }
    if event["headers"].get("if-none-match") == headers["ETag"]:
        return {"statusCode": HTTPStatus.NOT_MODIFIED.value, "headers": headers, "body": ""}
    return {"statusCode": HTTPStatus.OK.value, "headers": headers, "body": body}


def _format_config(sign_in: SignInSettings | None) -> str:
    return json.dumps({"api": BASE_PATH, "signIn": sign_in and sign_in.model_dump(by_alias=True)})


@cache
def _load_files() -> dict[str, str]:
    """Return the file contents by name. A request's path is only a key, and never a file system path."""
    return {
        path.relative_to(CONSOLE_DIRECTORY).as_posix(): path.read_text("utf-8")
        for path in CONSOLE_DIRECTORY.rglob("*")
        if path.suffix in _CONTENT_TYPE_BY_SUFFIX
    }
