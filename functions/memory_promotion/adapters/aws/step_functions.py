"""The workflow port on Step Functions."""

import json
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from memory_promotion.adapters.aws.errors import translate_aws_errors
from memory_promotion.domain.errors import ExecutionLimitReached

if TYPE_CHECKING:
    from mypy_boto3_stepfunctions import SFNClient


class StepFunctionsWorkflows:
    def __init__(self, client: SFNClient, state_machine_arn: str) -> None:
        self._client = client
        self._state_machine_arn = state_machine_arn

    def start_execution(self, name: str, workflow_input: dict[str, Any]) -> None:
        errors = self._client.exceptions
        with translate_aws_errors("Step Functions"), suppress(errors.ExecutionAlreadyExists):
            try:
                self._client.start_execution(
                    stateMachineArn=self._state_machine_arn, name=name, input=json.dumps(workflow_input)
                )
            except errors.ExecutionLimitExceeded as error:
                raise ExecutionLimitReached("The limit on open executions is reached.") from error

    def is_running(self, execution_arn: str) -> bool:
        with translate_aws_errors("Step Functions"), suppress(self._client.exceptions.ExecutionDoesNotExist):
            return self._client.describe_execution(executionArn=execution_arn)["status"] == "RUNNING"
        return False

    def send_task_success(self, task_token: str, outcome: str) -> None:
        errors = self._client.exceptions
        with (
            translate_aws_errors("Step Functions"),
            suppress(errors.TaskTimedOut, errors.InvalidToken, errors.TaskDoesNotExist),
        ):
            self._client.send_task_success(taskToken=task_token, output=json.dumps({"review": outcome}))
