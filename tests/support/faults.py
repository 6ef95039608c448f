"""Makes an adapter of the running service fail or block temporarily."""

import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

from memory_promotion.domain.errors import Unavailable


class OffsetClock:
    def __init__(self):
        self.offset = timedelta()

    def __call__(self):
        return datetime.now(UTC) + self.offset


def inject_failure(adapter, method, error=None):
    return patch.object(adapter, method, side_effect=error or Unavailable("It is down."))


@contextmanager
def block_routine(database, routine):
    """Block calls of `routine` until the context exits. Yield an event that the first call sets."""
    call_arrived = threading.Event()
    call_released = threading.Event()
    execute_query = database.execute_query

    def execute_when_released(statement, **parameters):
        if f"memory.{routine}(" in statement:
            call_arrived.set()
            assert call_released.wait(30)
        return execute_query(statement, **parameters)

    with patch.object(database, "execute_query", execute_when_released):
        try:
            yield call_arrived
        finally:
            call_released.set()
