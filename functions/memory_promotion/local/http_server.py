"""Serves a WSGI application on loopback, from background threads."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from wsgiref.types import WSGIApplication

from waitress import wasyncore
from waitress.channel import HTTPChannel
from waitress.server import create_server
from waitress.task import ThreadedTaskDispatcher

from memory_promotion.domain.errors import SetupError

HOST = "127.0.0.1"
# Much larger than `MAX_BODY_BYTES`, so that the service rejects a large body itself, with a problem document.
_MAX_REQUEST_BODY_BYTES = 64 * 2**20
MAX_CONNECTIONS = 500


class _Channel(HTTPChannel):
    def send_continue(self) -> None:
        """Send "100 Continue", and preserve `request.completed`.

        waitress resets that flag, and would then wait for the body of a zero-byte boto3 upload.
        """
        request: Any = self.request
        was_completed = request.completed
        super().send_continue()
        request.completed = was_completed


class _OnDemandDispatcher(ThreadedTaskDispatcher):
    """Starts a thread only when none is idle, up to `max_threads`, since each builds its own resolvers."""

    def __init__(self, max_threads: int) -> None:
        super().__init__()
        self._max_threads = max_threads
        self._resize_lock = threading.Lock()

    def add_task(self, task: Any) -> None:
        with self._resize_lock:
            with self.lock:
                required_count = min(self.active_count + len(self.queue) + 1, self._max_threads)
            if required_count > len(self.threads):
                self.set_thread_count(required_count)
            super().add_task(task)

    def shutdown(self, cancel_pending: bool = True, timeout: int = 5) -> bool:
        with self._resize_lock:
            self._max_threads = 0
        return super().shutdown(cancel_pending, timeout)


def open_listener(port: int) -> socket.socket:
    """Return a socket that listens on `port`. Call this early, so that a port conflict fails fast."""
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        raise SetupError(f"Cannot listen on {HOST}:{port}: {error.strerror}. Choose another port.") from error


def get_listener_url(listener: socket.socket) -> str:
    return f"http://{HOST}:{listener.getsockname()[1]}"


@contextmanager
def start_http_server(
    application: WSGIApplication, listener: socket.socket, max_threads: int
) -> Iterator[None]:
    channels: dict[int, Any] = {}
    server: Any = create_server(
        application,
        map=channels,
        sockets=[listener],
        _dispatcher=_OnDemandDispatcher(max_threads),
        connection_limit=MAX_CONNECTIONS,
        asyncore_use_poll=True,
        max_request_body_size=_MAX_REQUEST_BODY_BYTES,
    )
    server.channel_class = _Channel
    loop_thread = threading.Thread(target=server.run, name="http", daemon=True)
    loop_thread.start()
    try:
        yield
    finally:
        server.task_dispatcher.shutdown()
        # Close the sockets on the loop's thread, because closing them here would race with its poll.
        # An active loop may run the callback and close the trigger before `pull_trigger` writes to it.
        with suppress(OSError):
            server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))
        loop_thread.join()
