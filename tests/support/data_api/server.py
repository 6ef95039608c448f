"""A strict double of Aurora's Data API, over real PostgreSQL, for the real boto3 client.

It follows botocore's shapes and the Aurora User Guide, and takes the stricter reading where they are
ambiguous. It has not been compared with the service. It rejects what it does not model: batches, result
metadata and `formatRecordsAs`.
"""

import json
import re
import threading
from collections import deque
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cache
from http import HTTPStatus
from typing import NamedTuple

import botocore.session
from werkzeug import Request, Response
from werkzeug.serving import WSGIRequestHandler, make_server

from memory_promotion.adapters.postgres.data_api_database import DATA_API_CONFIG
from tests.support.data_api.sessions import SessionPool
from tests.support.data_api.statements import DataApiError, bind_parameters, encode_response

CLUSTER_ARN = "arn:aws:rds:us-east-1:123456789012:cluster:memory"
MAX_REQUEST_BYTES = 4 * 2**20

_CLUSTER_ARN_PATTERN = re.compile(r"arn:[\w-]+:rds:[\w-]+:\d{12}:cluster:[\w-]+")
_FIELDS_BY_PATH = {
    "/Execute": {"sql", "database", "parameters", "transactionId", "continueAfterTimeout"},
    "/BeginTransaction": {"database"},
    "/CommitTransaction": {"transactionId"},
    "/RollbackTransaction": {"transactionId"},
}


class RecordedCall(NamedTuple):
    path: str
    sql: str | None
    request_bytes: int
    response_bytes: int
    error: str | None


@dataclass
class ClusterState:
    """State that a test can read or change while the double is serving."""

    # The number of calls that fail because the cluster is paused. `math.inf` keeps it paused.
    paused_call_count: float = 0
    # The next call takes effect, but responds with this error code.
    next_response_error: str | None = None
    call_timeout_seconds: float = 45
    idle_timeout_seconds: float = 3 * 60
    transaction_timeout_seconds: float = 24 * 60 * 60
    calls: deque = field(default_factory=lambda: deque(maxlen=1_000))


def build_secret_arn(name):
    return f"arn:aws:secretsmanager:us-east-1:123456789012:secret:{name}-AbCdEf"


@cache
def _get_botocore_session():
    session = botocore.session.get_session()
    session.set_credentials("testing", "testing")
    return session


def create_data_api_client(endpoint_url):
    return _get_botocore_session().create_client(
        "rds-data", "us-east-1", endpoint_url=endpoint_url, config=DATA_API_CONFIG
    )


@contextmanager
def serve_data_api(logins, cluster=None):
    """Serve the Data API double on a loopback port, and yield its URL.

    `logins` is a mapping or a function from a secret's ARN to a connection string, and is read on every call.
    A call's `database` parameter overrides the database in that string.
    """
    cluster = cluster or ClusterState()
    with closing(SessionPool(logins if callable(logins) else logins.get, cluster)) as sessions:
        application = Request.application(_DataApi(sessions, cluster).handle_request)
        server = make_server(
            "127.0.0.1", 0, application, threaded=True, request_handler=_SilentRequestHandler
        )
        server_thread = threading.Thread(
            target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True
        )
        server_thread.start()
        try:
            yield f"http://127.0.0.1:{server.port}"
        finally:
            server.shutdown()
            server_thread.join()


class _SilentRequestHandler(WSGIRequestHandler):
    def log_request(self, *_):
        pass


class _DataApi:
    def __init__(self, sessions, cluster):
        self._sessions = sessions
        self._cluster = cluster
        error_shapes = _get_botocore_session().get_service_model("rds-data").error_shapes
        self._status_by_error_code = {
            shape.name: shape.metadata["error"]["httpStatusCode"] for shape in error_shapes
        }

    def handle_request(self, http_request):
        request_bytes = len(http_request.data) + len(str(http_request.headers))
        request = json.loads(http_request.data)
        status = HTTPStatus.OK
        error_code = None
        try:
            self._validate_request(http_request, request, request_bytes)
            response = self._dispatch_request(http_request.path, request)
            if injected_code := self._cluster.next_response_error:
                self._cluster.next_response_error = None
                raise DataApiError(injected_code)
        except DataApiError as error:
            error_code = error.code
            response = {"message": error.message} if error.message else {}
            status = self._status_by_error_code.get(error_code, HTTPStatus.BAD_REQUEST)
        body = encode_response(response)
        self._cluster.calls.append(
            RecordedCall(http_request.path, request.get("sql"), request_bytes, len(body), error_code)
        )
        return Response(
            body, status, {"x-amzn-ErrorType": error_code} if error_code else {}, "application/json"
        )

    def _validate_request(self, http_request, request, request_bytes):
        if "/rds-data/aws4_request" not in http_request.headers.get("Authorization", ""):
            raise DataApiError("AccessDeniedException", "The request is not signed for rds-data.")
        if request_bytes > MAX_REQUEST_BYTES:
            raise DataApiError("ValidationException", "The request exceeds the size limit 4 MiB.")
        if http_request.path not in _FIELDS_BY_PATH:
            raise DataApiError("ValidationException", f"{http_request.path} is not supported.")
        if (
            unsupported_fields := request.keys()
            - _FIELDS_BY_PATH[http_request.path]
            - {"resourceArn", "secretArn"}
        ):
            raise DataApiError(
                "ValidationException", f"The {min(unsupported_fields)} parameter isn't supported."
            )
        if not _CLUSTER_ARN_PATTERN.fullmatch(request["resourceArn"]):
            raise DataApiError("ValidationException", "resourceArn is not the ARN of a cluster.")
        # A cluster with an open transaction does not pause.
        if self._cluster.paused_call_count > 0 and "transactionId" not in request:
            self._cluster.paused_call_count -= 1
            raise DataApiError(
                "DatabaseResumingException", "The instance is resuming after being auto-paused."
            )

    def _dispatch_request(self, path, request):
        self._sessions.expire_transactions()
        if path == "/Execute":
            return self._sessions.execute_statement(
                request, bind_parameters(request["sql"], request.get("parameters", []))
            )
        if path == "/BeginTransaction":
            return {"transactionId": self._sessions.begin_transaction(request)}
        is_commit = path == "/CommitTransaction"
        self._sessions.end_transaction(request, b"COMMIT" if is_commit else b"ROLLBACK")
        return {"transactionStatus": "Transaction Committed" if is_commit else "Rollback Complete"}
