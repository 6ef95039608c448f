"""The synchronous and the asynchronous client. They differ only in how they perform I/O."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import closing
from typing import Any, Self

import httpx

from memory_promotion.client.base_client import DEFAULT_RETRY_COUNT, DEFAULT_TIMEOUT_SECONDS
from memory_promotion.client.operations import Operations
from memory_promotion.client.sans_io import PageFetcher, Pause, Steps
from memory_promotion.client.tokens import TokenSource


class Client(Operations):
    """The synchronous client. It is thread-safe.

    For a proxy or a private certificate authority, pass `http`. The caller must then close it.
    """

    def __init__(
        self,
        url: str,
        token: TokenSource,
        *,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        retries: int = DEFAULT_RETRY_COUNT,
        http: httpx.Client | None = None,
    ) -> None:
        super().__init__(url, token, timeout, retries)
        self._http = http or httpx.Client()
        self._owns_http = http is None

    def close(self) -> None:
        if self._owns_http:
            self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run_steps[Result](self, steps: Steps[Result]) -> Result:
        step_result = None
        with closing(steps):
            while True:
                try:
                    step = steps.send(step_result)
                except StopIteration as stop:
                    return stop.value  # type: ignore[no-any-return]
                step_result = self._execute_step(step)

    def _execute_step(self, step: httpx.Request | Pause | Awaitable[Any]) -> Any:
        if isinstance(step, Pause):
            return time.sleep(step.seconds)
        if not isinstance(step, httpx.Request):
            raise TypeError("An async token function needs AsyncClient.")
        try:
            return self._http.send(step)
        except httpx.RequestError as error:
            return error

    def _iterate_items[Result](self, fetch_page: PageFetcher[Result]) -> Iterator[Result]:
        cursor = None
        while True:
            page = self._run_steps(fetch_page(cursor))
            yield from page.items
            if not (cursor := page.next_cursor):
                return


class AsyncClient(Operations):
    """The asyncio version of `Client`. Use each instance on one event loop."""

    def __init__(
        self,
        url: str,
        token: TokenSource,
        *,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        retries: int = DEFAULT_RETRY_COUNT,
        http: httpx.AsyncClient | None = None,
    ) -> None:
        super().__init__(url, token, timeout, retries)
        self._http = http or httpx.AsyncClient()
        self._owns_http = http is None

    async def aclose(self) -> None:
        if self._owns_http:
            await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _run_steps[Result](self, steps: Steps[Result]) -> Result:
        step_result = None
        with closing(steps):
            while True:
                try:
                    step = steps.send(step_result)
                except StopIteration as stop:
                    return stop.value  # type: ignore[no-any-return]
                step_result = await self._execute_step(step)

    async def _execute_step(self, step: httpx.Request | Pause | Awaitable[Any]) -> Any:
        if isinstance(step, Pause):
            return await asyncio.sleep(step.seconds)
        if not isinstance(step, httpx.Request):
            return await step
        try:
            return await self._http.send(step)
        except httpx.RequestError as error:
            return error

    async def _iterate_items[Result](self, fetch_page: PageFetcher[Result]) -> AsyncIterator[Result]:
        cursor = None
        while True:
            page = await self._run_steps(fetch_page(cursor))
            for item in page.items:
                yield item
            if not (cursor := page.next_cursor):
                return
