"""The Data API double's database connections, transactions and timeouts."""

import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from uuid import uuid4

import psycopg

from tests.support.data_api.statements import DataApiError, check_result, run_statement


@dataclass
class _Session:
    login: tuple
    connection: psycopg.Connection
    secret_arn: str = ""
    transaction_id: str | None = None
    is_busy: bool = True
    started_at: float = field(default_factory=time.monotonic)
    last_used_at: float = field(default_factory=time.monotonic)


class SessionPool:
    def __init__(self, get_conninfo, cluster):
        self._get_conninfo = get_conninfo
        self._cluster = cluster
        self._idle_connections = defaultdict(list)
        self._transactions = {}
        self._connections = []
        self._lock = threading.RLock()
        self._executor = ThreadPoolExecutor(64)

    def close(self):
        for connection in self._connections:
            with suppress(psycopg.Error):
                connection.cancel_safe()
        self._executor.shutdown()
        for connection in self._connections:
            connection.close()

    def begin_transaction(self, request):
        session = self._acquire_session(request)
        check_result(session.connection.pgconn.exec_(b"BEGIN"))
        session.transaction_id = uuid4().hex
        session.is_busy = False
        self._transactions[session.transaction_id] = session
        return session.transaction_id

    def end_transaction(self, request, command):
        session = self._acquire_transaction_session(request)
        try:
            check_result(session.connection.pgconn.exec_(command))
        finally:
            self._release_session(session)

    def execute_statement(self, request, arguments):
        session = (
            self._acquire_transaction_session(request)
            if "transactionId" in request
            else self._acquire_session(request)
        )
        future = self._executor.submit(self._run_in_session, session, arguments)
        if wait([future], self._cluster.call_timeout_seconds).done:
            return future.result()
        if not request.get("continueAfterTimeout"):
            session.connection.cancel_safe()
            wait([future])
        raise DataApiError("StatementTimeoutException", "Request timed out")

    def expire_transactions(self):
        with self._lock:
            now = time.monotonic()
            cluster = self._cluster
            for session in [*self._transactions.values()]:
                is_expired = (
                    now - session.last_used_at > cluster.idle_timeout_seconds
                    or now - session.started_at > cluster.transaction_timeout_seconds
                )
                if is_expired and not session.is_busy:
                    self._release_session(session)

    def _run_in_session(self, session, arguments):
        try:
            response = run_statement(session.connection, arguments)
        except Exception:
            self._release_session(session)
            raise
        if session.transaction_id:
            session.last_used_at = time.monotonic()
            session.is_busy = False
        else:
            self._release_session(session)
        return response

    def _acquire_transaction_session(self, request):
        with self._lock:
            session = self._transactions.get(request["transactionId"])
            if session is None or session.secret_arn != request["secretArn"]:
                raise DataApiError(
                    "TransactionNotFoundException", f"Transaction {request['transactionId']} is not found"
                )
            if session.is_busy:
                raise DataApiError("DatabaseErrorException", "Transaction is still running a query")
            session.is_busy = True
            return session

    def _acquire_session(self, request):
        try:
            conninfo = self._get_conninfo(request["secretArn"])
        except KeyError:
            conninfo = None
        if conninfo is None:
            raise DataApiError("SecretsErrorException", "The secret provided wasn't found.")
        login = conninfo, request.get("database")
        with self._lock:
            connection = self._idle_connections[login].pop() if self._idle_connections[login] else None
        return _Session(login, connection or self._open_connection(*login), request["secretArn"])

    def _open_connection(self, conninfo, database):
        settings = {"client_encoding": "utf8", "options": "-c timezone=UTC", "prepare_threshold": None}
        try:
            connection = psycopg.connect(conninfo, dbname=database, autocommit=True, **settings)
        except psycopg.OperationalError as error:
            # libpq gives no SQLSTATE for a refused connection.
            for message, sqlstate in (
                ("password authentication failed", "28P01"),
                ("does not exist", "3D000"),
            ):
                if message in str(error):
                    raise DataApiError(
                        "DatabaseErrorException", f"FATAL: {message}; SQLState: {sqlstate}"
                    ) from None
            raise DataApiError("DatabaseUnavailableException") from None
        self._connections.append(connection)
        if connection.info.parameter_status("is_superuser") == "on":
            raise DataApiError("InvalidSecretException", "Aurora has no superuser that can log in.")
        return connection

    def _release_session(self, session):
        """Reset the connection and pool it, so that no transaction, setting, lock or plan carries over."""
        self._transactions.pop(session.transaction_id, None)
        connection = session.connection
        with suppress(psycopg.OperationalError):
            connection.rollback()
            connection.execute("DISCARD ALL")
            with self._lock:
                self._idle_connections[session.login].append(connection)
