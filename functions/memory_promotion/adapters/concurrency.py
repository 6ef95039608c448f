"""Runs blocking calls in a thread pool."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

# Equal to the size of botocore's connection pool.
_MAX_CONCURRENCY = 10


def map_concurrently[Argument, Result](
    function: Callable[[Argument], Result], arguments: Iterable[Argument]
) -> list[Result]:
    argument_list = list(arguments)
    if len(argument_list) < 2:
        return [function(argument) for argument in argument_list]
    with ThreadPoolExecutor(_MAX_CONCURRENCY) as pool:
        return list(pool.map(function, argument_list))
