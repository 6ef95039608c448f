"""Lets a command with access to the data directory find its server and invoke maintenance functions."""

import hmac
import json
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import httpx

from memory_promotion.domain.errors import MemoryPromotionError, Unavailable
from memory_promotion.local.data_directory import DataDirectory
from memory_promotion.wiring import DECAY_FUNCTION, VERIFICATION_FUNCTION

_ADDRESS_FILE_NAME = "server.json"
_FUNCTION_NAMES_BY_PATH = {
    f"/_functions/{function.name}": function.name for function in (DECAY_FUNCTION, VERIFICATION_FUNCTION)
}


def get_or_create_operator_key(data_directory: DataDirectory) -> bytes:
    return data_directory.get_or_create_secret("operator.key", lambda: secrets.token_hex().encode())


@contextmanager
def register_server(data_directory: DataDirectory, url: str, aws_url: str) -> Iterator[None]:
    (data_directory.path / _ADDRESS_FILE_NAME).write_text(json.dumps({"url": url, "awsUrl": aws_url}))
    try:
        yield
    finally:
        (data_directory.path / _ADDRESS_FILE_NAME).unlink(missing_ok=True)


def find_running_server(data_directory: DataDirectory) -> dict[str, str] | None:
    """Return the server's `url` and `awsUrl`, or None if no process holds the lock.

    The address file alone is not enough, because a killed server leaves it behind.
    """
    if not data_directory.is_in_use():
        return None
    try:
        return dict(json.loads((data_directory.path / _ADDRESS_FILE_NAME).read_text()))
    except FileNotFoundError, ValueError:
        raise Unavailable(
            f"The server of {data_directory.path} is starting or reindexing. Try again."
        ) from None


def invoke_server_function(
    data_directory: DataDirectory, aws_url: str, function_name: str, event: dict[str, Any]
) -> dict[str, Any]:
    headers = {"Authorization": get_or_create_operator_key(data_directory).decode()}
    # The compaction that ends a sweep takes time in proportion to the database's size.
    timeout = httpx.Timeout(300, read=None)
    try:
        response = httpx.post(
            f"{aws_url}/_functions/{function_name}",
            json=event,
            headers=headers,
            timeout=timeout,
            trust_env=False,
        )
    except httpx.HTTPError as error:
        raise Unavailable("The server has stopped responding. Run the command again.") from error
    if not response.is_success:
        raise Unavailable(response.text)
    return dict(response.json())


def add_invocation_routes(
    fallback_app: WSGIApplication,
    invoke: Callable[[str, dict[str, Any]], dict[str, Any]],
    operator_key: bytes,
) -> WSGIApplication:
    """Add routes for the maintenance functions.

    They require `operator_key`, because a sweep accepts a future `now` and then deletes data.
    """

    def handle_request(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if (function_name := _FUNCTION_NAMES_BY_PATH.get(environ["PATH_INFO"])) is None:
            return fallback_app(environ, start_response)
        status = "403 Forbidden"
        body = "This needs the data directory's operator key."
        if hmac.compare_digest(environ.get("HTTP_AUTHORIZATION", "").encode(), operator_key):
            try:
                status = "200 OK"
                body = json.dumps(invoke(function_name, json.load(environ["wsgi.input"])))
            except MemoryPromotionError as error:
                status = "503 Service Unavailable"
                body = str(error)
        start_response(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [body.encode()]

    return handle_request
