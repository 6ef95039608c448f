"""The database port over Aurora's Data API."""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from pydantic_core import from_json, to_json

from memory_promotion.adapters.aws.errors import get_error_code
from memory_promotion.adapters.postgres.errors import translate_sqlstate
from memory_promotion.domain.errors import MemoryPromotionError, StorageFault, TooLarge, Unavailable

if TYPE_CHECKING:
    from mypy_boto3_rds_data import RDSDataServiceClient

# A statement has no idempotency token, so botocore must not retry it. `read_timeout` exceeds the Data API's
# own timeout of 45 s, so that the client does not time out first.
DATA_API_CONFIG = Config(
    retries={"mode": "standard", "total_max_attempts": 1},
    connect_timeout=3,
    read_timeout=60,
    tcp_keepalive=True,
)

MAX_SQL_CHARACTERS = 65_536
# The 4 MiB request limit includes the headers, of which the session token is the largest.
MAX_REQUEST_BYTES = 4 * 2**20 - 16 * 2**10

_POLL_SECONDS = 0.5
# Both patterns are anchored, because the middle of an error message can quote user input.
_SQLSTATE_PATTERN = re.compile(r"SQLState: (\w{5})\s*\Z")
_CONSTRAINT_PATTERN = re.compile(r'ERROR: (?:[a-z ]+ "\w+" )?[a-z ]*violates [a-z ]+ constraint "(\w+)"')


class _DatabaseResuming(Unavailable):
    """The cluster is resuming and did not run the call. `_call_data_api` retries only this error."""


class _StatementStillRunning(Unavailable):
    """The call returned before its statement finished, so the statement's outcome is unknown."""


class DataApiDatabase:
    """Runs SQL through the Data API. `client` must be configured with `DATA_API_CONFIG`.

    Each call waits up to `resume_timeout_seconds` for a paused cluster to resume.
    """

    def __init__(
        self,
        client: RDSDataServiceClient,
        cluster_arn: str,
        secret_arn: str,
        database: str,
        resume_timeout_seconds: float = 20,
    ) -> None:
        client.meta.events.register(
            "before-call.rds-data.ExecuteStatement", _encode_request_body, unique_id=__name__
        )
        self._client = client
        self._connection_arguments = {"resourceArn": cluster_arn, "secretArn": secret_arn}
        self._database = database
        self._resume_timeout_seconds = resume_timeout_seconds

    def execute_query(self, statement: str, **parameters: str) -> list[Any]:
        bound_parameters = [
            {"name": name, "value": {"stringValue": value}} for name, value in parameters.items()
        ]
        records = self._execute_statement(statement, parameters=bound_parameters).get("records", [])
        return [None if row[0].get("isNull") else from_json(row[0]["stringValue"]) for row in records]

    def execute_statements(self, statements: Sequence[str]) -> None:
        transaction_id = self._call_data_api(self._client.begin_transaction, database=self._database)[
            "transactionId"
        ]
        try:
            for statement in statements:
                self._execute_until_complete(statement, transaction_id)
        except MemoryPromotionError:
            # Ignore a failed rollback: most errors have already ended the transaction, and an abandoned
            # transaction expires after three minutes.
            with suppress(MemoryPromotionError):
                self._call_data_api(self._client.rollback_transaction, transactionId=transaction_id)
            raise
        self._call_data_api(self._client.commit_transaction, transactionId=transaction_id)

    def _execute_until_complete(self, statement: str, transaction_id: str) -> None:
        while True:
            try:
                self._execute_statement(statement, transactionId=transaction_id, continueAfterTimeout=True)
                return
            except _StatementStillRunning:
                # Poll with a no-op. It succeeds only after the running statement has succeeded.
                statement = "SELECT 1"
                time.sleep(_POLL_SECONDS)

    def _execute_statement(self, statement: str, **options: Any) -> Any:
        if len(statement) > MAX_SQL_CHARACTERS:
            raise TooLarge(
                f"A statement has {len(statement):,} characters. The Data API allows {MAX_SQL_CHARACTERS:,}."
            )
        return self._call_data_api(
            self._client.execute_statement, sql=statement, database=self._database, **options
        )

    def _call_data_api(self, operation: Callable[..., Any], **request: Any) -> Any:
        deadline = time.monotonic() + self._resume_timeout_seconds
        while True:
            try:
                return operation(**self._connection_arguments, **request)
            except ClientError as error:
                translated_error = _translate_client_error(error)
            except BotoCoreError as error:
                translated_error = Unavailable(f"The Data API cannot be reached ({type(error).__name__}).")
            if (
                not isinstance(translated_error, _DatabaseResuming)
                or time.monotonic() + _POLL_SECONDS > deadline
            ):
                # Raised outside `except`, so that `__context__` does not hold the Data API's message.
                raise translated_error
            time.sleep(_POLL_SECONDS)


def _encode_request_body(params: dict[str, Any], **_: Any) -> None:
    """Re-encode the request body as UTF-8, and raise `TooLarge` if it exceeds `MAX_REQUEST_BYTES`.

    botocore escapes non-ASCII characters, which doubles the size of Chinese and triples that of Russian.
    """
    body = to_json(from_json(params["body"]))
    params["body"] = body
    if len(body) > MAX_REQUEST_BYTES:
        raise TooLarge(
            f"This needs a database call of {len(body):,} bytes, and the limit is {MAX_REQUEST_BYTES:,}."
            " Send a smaller request."
        )


def _translate_client_error(error: ClientError) -> MemoryPromotionError:
    code = get_error_code(error)
    message = error.response.get("Error", {}).get("Message", "")
    if code == "DatabaseResumingException":
        return _DatabaseResuming("The database is resuming from a pause. Try again.")
    if code == "StatementTimeoutException" or message.startswith("Transaction is still running a query"):
        return _StatementStillRunning("The database did not finish a statement in time. Try again.")
    if code == "UnsupportedResultException" and "result exceeds" in message:
        return TooLarge("This needs a database result of over 1 MiB. Request fewer items.")
    if sqlstate := _SQLSTATE_PATTERN.search(message):
        constraint = _CONSTRAINT_PATTERN.match(message)
        return translate_sqlstate(sqlstate[1], constraint[1] if constraint else None)
    if code == "UnsupportedResultException":
        return StorageFault(
            "The Data API cannot return a result: it has a row over 64 KB, or a type that is not supported."
            " What the statement wrote may have been committed."
        )
    if code in {"ValidationException", "BadRequestException"}:
        return StorageFault(f"The Data API rejected a statement ({code}).")
    # The statement may have committed. A retry of the operation reads the rows again, which detects the
    # commit.
    return Unavailable(f"The Data API returned {code}. Try again.")
