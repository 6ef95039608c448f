"""Gives the synchronous and the asynchronous client one blocking interface, so one test covers both."""

import asyncio
import inspect
from contextlib import contextmanager

import httpx

from memory_promotion.client import AsyncClient, Client

CLIENT_KINDS = ["sync", "async"]


class _BlockingAsyncClient:
    def __init__(self, client, runner):
        self._client = client
        self._run_coroutine = runner.run

    def __getattr__(self, name):
        async def call_method(*arguments, **options):
            result = getattr(self._client, name)(*arguments, **options)
            return [item async for item in result] if inspect.isasyncgen(result) else await result

        return lambda *arguments, **options: self._run_coroutine(call_method(*arguments, **options))


@contextmanager
def open_client_factory(kind, transport=None):
    """Yield a function that creates a client of `kind` from a URL, a token and options."""
    if kind == "sync":
        with httpx.Client(transport=transport, trust_env=False) as http:
            yield lambda url, token, **options: Client(url, token, http=http, **options)
        return
    with asyncio.Runner() as runner:
        http = httpx.AsyncClient(transport=transport, trust_env=False)
        yield lambda url, token, **options: _BlockingAsyncClient(
            AsyncClient(url, token, http=http, **options), runner
        )
        runner.run(http.aclose())


def get_token(caller):
    return caller.headers["Authorization"].removeprefix("Bearer ")
