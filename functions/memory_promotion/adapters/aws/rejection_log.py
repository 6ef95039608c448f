"""Writes the gate's rejections to their dedicated CloudWatch log group."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING
from uuid import uuid4

from memory_promotion.adapters.aws.errors import translate_aws_errors

if TYPE_CHECKING:
    from mypy_boto3_logs import CloudWatchLogsClient


class RejectionLog:
    """Writes records to `log_group`.

    The client and the log stream are created on the first write, because most processes log no rejection.
    """

    def __init__(self, get_client: Callable[[], CloudWatchLogsClient], log_group: str) -> None:
        self._get_client = get_client
        self._log_group = log_group

    def write_records(self, records: Sequence[Mapping[str, str]]) -> None:
        timestamp_ms = int(time.time() * 1_000)
        with translate_aws_errors("CloudWatch Logs"):
            self._get_client().put_log_events(
                logGroupName=self._log_group,
                logStreamName=self._stream_name,
                logEvents=[{"timestamp": timestamp_ms, "message": json.dumps(record)} for record in records],
            )

    @cached_property
    def _stream_name(self) -> str:
        name = uuid4().hex
        self._get_client().create_log_stream(logGroupName=self._log_group, logStreamName=name)
        return name
