"""Client retries, access tokens, unexpected responses and imports, on a mock transport."""

import asyncio
import os
import subprocess
import sys
import time
from base64 import b64decode
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from unittest.mock import patch
from urllib.parse import unquote_plus
from uuid import uuid4

import httpx
import pytest

from memory_promotion import client as client_package
from memory_promotion.client import retries
from memory_promotion.client.sans_io import Pause
from tests.support.api.clients import CLIENT_KINDS, open_client_factory

URL = "http://127.0.0.1:9"
SECRET = "a+b/c%41="
EMPTY_SEARCH_RESPONSE = {"items": [], "degraded": False}


class FakeService:
    """Returns the queued `responses`, then empty search results. Issues the access tokens t1, t2, ..."""

    def __init__(self):
        self.responses = []
        self.received_tokens = []
        self.retry_delays = []
        self.issued_token_count = 0

    def __call__(self, request):
        if request.url.path == "/oauth2/token":
            assert request.headers["Content-Type"] == "application/x-www-form-urlencoded"
            assert request.content == b"grant_type=client_credentials"
            client_credentials = b64decode(request.headers["Authorization"].removeprefix("Basic ")).decode()
            if [*map(unquote_plus, client_credentials.split(":", 1))] != ["id", SECRET]:
                return httpx.Response(400, json={"error": "invalid_client"})
            self.issued_token_count += 1
            return httpx.Response(
                200, json={"access_token": f"t{self.issued_token_count}", "expires_in": 3600}
            )
        self.received_tokens.append(request.headers["Authorization"].removeprefix("Bearer "))
        response = (
            self.responses.pop(0) if self.responses else httpx.Response(200, json=EMPTY_SEARCH_RESPONSE)
        )
        if isinstance(response, Exception):
            raise response
        if isinstance(response, int):
            return httpx.Response(response, json={"message": "No"})
        # Return a copy: an httpx.Response is single-use, and the sync and async tests share parameters.
        return httpx.Response(response.status_code, headers=response.headers, content=response.content)


@pytest.fixture
def service():
    service = FakeService()
    with patch.object(retries, "Pause", lambda seconds: service.retry_delays.append(seconds) or Pause(0)):
        yield service


@pytest.fixture(params=CLIENT_KINDS)
def client_factory(request, service):
    with open_client_factory(request.param, httpx.MockTransport(service)) as create_client:
        yield lambda token="t", **options: create_client(URL, token, **options)


def make_unavailable_response(retry_after):
    return httpx.Response(503, headers={"Retry-After": retry_after})


def make_credentials(secret=SECRET):
    return client_package.ClientCredentials(f"{URL}/oauth2/token", "id", secret)


def test_read_is_retried_after_retry_after_delay_or_backoff(client_factory, service):
    retry_date = format_datetime(datetime.now(UTC) + timedelta(seconds=25), usegmt=True)
    service.responses = [
        make_unavailable_response("5"),
        make_unavailable_response(retry_date),
        make_unavailable_response("soon"),
        httpx.ReadTimeout(""),
    ]

    assert client_factory().search("tea").items == []
    assert [
        5 < service.retry_delays[0] < 6,
        6 < service.retry_delays[1] < 26,
        *(0 < delay <= 2 for delay in service.retry_delays[2:]),
    ] == [True] * 4


@pytest.mark.parametrize(
    ("responses", "expected_error", "expected_request_count"),
    [
        ([503] * 9, client_package.Unavailable, 5),
        ([httpx.ConnectError("")] * 9, client_package.Unavailable, 5),
        ([make_unavailable_response("3600")], client_package.Unavailable, 1),
        ([500], client_package.ServiceFault, 1),
        ([302], client_package.ServiceFault, 1),
        ([httpx.Response(200, text="<html>")], client_package.ServiceFault, 1),
        ([401], client_package.Unauthenticated, 1),
        ([403], client_package.Forbidden, 1),
    ],
)
def test_client_raises_after_max_retries_or_non_retryable_response(
    client_factory, service, responses, expected_error, expected_request_count
):
    service.responses = list(responses)

    with pytest.raises(expected_error, match=r"127\.0\.0\.1"):
        client_factory().search("tea")
    assert len(service.received_tokens) == expected_request_count


@pytest.mark.parametrize(
    ("failure", "expected_request_count"),
    [(httpx.ConnectError(""), 2), (429, 2), (httpx.ReadTimeout(""), 1), (503, 1), (504, 1)],
)
def test_decision_is_retried_only_if_request_was_not_processed(
    client_factory, service, failure, expected_request_count
):
    service.responses = [failure, 409]

    with pytest.raises(
        client_package.Conflict if expected_request_count == 2 else client_package.Unavailable
    ):
        client_factory().reopen(uuid4(), "Look again.")
    assert len(service.received_tokens) == expected_request_count


def test_run_polling_merges_pages_or_reports_pending_status(client_factory, service):
    def make_run_response(status, **fields):
        return httpx.Response(200, json={"runId": "r", "status": status, **fields})

    page = {"results": [{"outcome": "promoted"}]}
    service.responses = [
        make_run_response("pending"),
        make_run_response("completed", nextCursor="c", **page),
        make_run_response("completed", **page),
    ]
    assert len(client_factory().run("r", wait=30).results) == 2

    service.responses = [make_run_response("pending")] * 9
    assert client_factory().run("r").status == "pending"
    with pytest.raises(client_package.Unavailable, match="still pending"):
        client_factory().run("r", wait=0.001)


def test_access_token_is_cached_until_rejected_or_near_expiry(client_factory, service):
    client = client_factory(make_credentials())
    client.search("a")
    client.search("b")
    service.responses = [401]
    client.search("c")
    with patch("time.time", return_value=time.time() + 3_500):
        client.search("d")
    service.responses = [401, 401]
    with pytest.raises(client_package.Unauthenticated):
        client.search("e")

    assert service.received_tokens == ["t1", "t1", "t1", "t2", "t3", "t3", "t4"]


def test_token_callback_is_called_per_request_and_after_401(client_factory, service):
    service.responses = [401]
    client = client_factory(iter(["old\n", "new", "newer"]).__next__)
    client.search("a")
    client.search("b")

    assert service.received_tokens == ["old", "new", "newer"]


@pytest.mark.parametrize(
    ("token", "expected_cause"), [(make_credentials("hunter2"), "invalid_client"), ("hunter2\nx", "space")]
)
def test_invalid_secret_error_states_cause_and_omits_secret(client_factory, token, expected_cause):
    with pytest.raises(client_package.Unauthenticated, match=expected_cause) as error_info:
        client_factory(token).search("tea")
    assert "hunter2" not in str(error_info.value)


def test_concurrent_tasks_share_token_request_if_first_is_cancelled(service):
    async def respond_after_delay(request):
        await asyncio.sleep(0.01)
        return service(request)

    async def get_custom_token():
        return "mine"

    async def search_concurrently():
        async with httpx.AsyncClient(transport=httpx.MockTransport(respond_after_delay)) as http_client:
            client = client_package.AsyncClient(URL, make_credentials(), http=http_client)
            first_task, *other_tasks = (asyncio.create_task(client.search("tea")) for _ in range(9))
            await asyncio.sleep(0)
            first_task.cancel()
            await asyncio.wait_for(asyncio.gather(*other_tasks), 30)
            await client_package.AsyncClient(URL, get_custom_token, http=http_client).search("tea")

    asyncio.run(search_concurrently())

    assert service.received_tokens == ["t1"] * 8 + ["mine"]


def test_concurrent_tasks_share_token_failure_and_later_call_retries():
    token_requests = []

    async def raise_timeout(request):
        token_requests.append(request)
        await asyncio.sleep(0.01)
        raise httpx.ReadTimeout("")

    async def search_concurrently():
        async with httpx.AsyncClient(transport=httpx.MockTransport(raise_timeout)) as http_client:
            client = client_package.AsyncClient(URL, make_credentials(), http=http_client, retries=0)
            for _ in range(2):
                errors = await asyncio.gather(*map(client.search, "abcde"), return_exceptions=True)
                assert {type(error) for error in errors} == {client_package.Unavailable}

    asyncio.run(search_concurrently())

    assert len(token_requests) == 2


def test_connection_error_includes_cause(client_factory, service):
    service.responses = [httpx.ConnectError("certificate verify failed: self-signed certificate")]

    with pytest.raises(client_package.Unavailable, match="self-signed certificate"):
        client_factory(retries=0).search("tea")


IMPORT_CHECK_SCRIPT = """
import sys
from importlib.metadata import packages_distributions
import click, httpx, pydantic

pydantic.create_model("Model", field=int)
initial_modules = set(sys.modules)
import memory_promotion.client

added_packages = {name.partition(".")[0] for name in set(sys.modules) - initial_modules}
initial_packages = {name.partition(".")[0] for name in initial_modules}
print(*sorted(added_packages & packages_distributions().keys() - initial_packages))
"""


def test_client_imports_only_base_dependencies():
    result = subprocess.run(
        [sys.executable, "-c", IMPORT_CHECK_SCRIPT], capture_output=True, text=True, check=True
    )

    assert set(result.stdout.split()) <= {"memory_promotion"}


TYPE_CHECK_SCRIPT = """
from typing import assert_type
from memory_promotion.client import AsyncClient, Client, Context

async def call_clients(sync_client: Client, async_client: AsyncClient) -> None:
    assert_type(sync_client.context("q", user_id="ada"), Context)
    assert_type(await async_client.context("q"), Context)
    assert_type([policy.key for policy in sync_client.policies()], list[str])
    assert_type([policy.key async for policy in async_client.policies()], list[str])
    sync_client.search("q", usr_id="ada")  # type: ignore[call-arg]
"""


def test_sync_and_async_clients_pass_strict_type_check():
    command = [sys.executable, "-m", "mypy", "--config-file", os.devnull, "--strict", "-c", TYPE_CHECK_SCRIPT]
    result = subprocess.run([*command, "--cache-dir", os.devnull], capture_output=True, text=True)

    assert result.returncode == 0, result.stdout
