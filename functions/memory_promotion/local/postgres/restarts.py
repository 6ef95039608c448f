"""Restarts PostgreSQL when it exits while the service is running."""

import logging
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from subprocess import Popen

from memory_promotion.domain.errors import SetupError

LIVENESS_INTERVAL_SECONDS = 0.2
MAX_EXITS_PER_MINUTE = 20

# Starts the server, and registers its shutdown on the `ExitStack`.
type ServerStarter = Callable[[ExitStack], Popen[bytes]]


@contextmanager
def supervise_server(start_server: ServerStarter) -> Iterator[None]:
    """Start the server, and restart it whenever it exits.

    If a restart fails, send SIGINT to the main thread, and raise `SetupError` with the cause when the block
    exits.
    """
    stop_event = threading.Event()
    errors = list[Exception]()

    def monitor_server(server: Popen[bytes]) -> None:
        try:
            _restart_on_exit(stop_event, start_server, server, server_stack)
        except (SetupError, OSError) as error:
            errors.append(error)
            if not stop_event.is_set():
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    with ExitStack() as server_stack:
        monitor_thread = threading.Thread(
            target=monitor_server, args=[start_server(server_stack)], name="postgres", daemon=True
        )
        monitor_thread.start()
        try:
            yield
        finally:
            stop_event.set()
            monitor_thread.join()
            if errors:
                raise SetupError(f"PostgreSQL has exited, so the service stops. {errors[0]}")


def _restart_on_exit(
    stop_event: threading.Event, start_server: ServerStarter, server: Popen[bytes], server_stack: ExitStack
) -> None:
    exit_times = deque[float](maxlen=MAX_EXITS_PER_MINUTE)
    while not stop_event.wait(LIVENESS_INTERVAL_SECONDS):
        if server.poll() is None:
            continue
        exit_times.append(time.monotonic())
        if len(exit_times) == exit_times.maxlen and exit_times[-1] - exit_times[0] < 60:
            raise SetupError(
                f"It exited {len(exit_times)} times in a minute. Check free memory and disk space."
            )
        logging.getLogger(__name__).warning(
            "PostgreSQL exited with status %s. Restarting it.", server.returncode
        )
        server_stack.close()
        server = start_server(server_stack)
