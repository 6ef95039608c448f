"""Defines each operation once, as a generator that yields I/O steps for either client to execute."""

from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator, Iterator
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, Protocol, Self, overload

import httpx

from memory_promotion.schemas.common import Page


@dataclass(frozen=True)
class Pause:
    seconds: float


# For a request, the executor sends back the response, or the transport error as a value.
type Steps[Result] = Generator[httpx.Request | Pause | Awaitable[Any], Any, Result]


class PageFetcher[Result](Protocol):
    def __call__(self, cursor: str | None) -> Steps[Page[Result]]: ...


class SyncExecutor(Protocol):
    def _run_steps[Result](self, steps: Steps[Result]) -> Result: ...
    def _iterate_items[Result](self, fetch_page: PageFetcher[Result]) -> Iterator[Result]: ...


class AsyncExecutor(Protocol):
    async def _run_steps[Result](self, steps: Steps[Result]) -> Result: ...
    def _iterate_items[Result](self, fetch_page: PageFetcher[Result]) -> AsyncIterator[Result]: ...


class Operation[**Arguments, Result]:
    """A method that returns its result on `Client`, and is awaited on `AsyncClient`."""

    def __init__(self, method: Callable[Concatenate[Any, Arguments], Steps[Result]]) -> None:
        self._method = method
        self.__doc__ = method.__doc__

    @overload
    def __get__(self, client: None, owner: type) -> Self: ...
    @overload
    def __get__(self, client: SyncExecutor, owner: type) -> Callable[Arguments, Result]: ...
    @overload
    def __get__(
        self, client: AsyncExecutor, owner: type
    ) -> Callable[Arguments, Coroutine[Any, Any, Result]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        return self if client is None else _bind_method(self._method, client, client._run_steps)


class PaginatedOperation[**Arguments, Result]:
    """A method whose items are read with `for` or `async for`. Pages are fetched lazily."""

    def __init__(self, method: Callable[Concatenate[Any, Arguments], PageFetcher[Result]]) -> None:
        self._method = method
        self.__doc__ = method.__doc__

    @overload
    def __get__(self, client: None, owner: type) -> Self: ...
    @overload
    def __get__(self, client: SyncExecutor, owner: type) -> Callable[Arguments, Iterator[Result]]: ...
    @overload
    def __get__(self, client: AsyncExecutor, owner: type) -> Callable[Arguments, AsyncIterator[Result]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        return self if client is None else _bind_method(self._method, client, client._iterate_items)


def _bind_method(method: Any, client: object, execute: Callable[[Any], Any]) -> Any:
    bound_method = method.__get__(client)
    return wraps(bound_method)(lambda *args, **kwargs: execute(bound_method(*args, **kwargs)))
