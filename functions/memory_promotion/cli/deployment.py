"""Connects to a deployment on AWS, using its CloudFormation outputs and the user's AWS session."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from memory_promotion.cli.options import (
    CommandCallback,
    data_dir_option,
    is_from_command_line,
    require_non_empty,
)
from memory_promotion.domain.errors import SetupError, Unavailable

if TYPE_CHECKING:
    import boto3

# Takes a Lambda function's event, and returns its response.
type FunctionInvoker = Callable[[dict[str, Any]], dict[str, Any]]

deployment_option = click.option(
    "--deployment",
    type=require_non_empty,
    metavar="TEXT",
    default="main",
    envvar="MEMPROM_DEPLOYMENT",
    show_default=True,
    help="Deployment name. AWS_PROFILE and AWS_DEFAULT_REGION select the account and region.",
)


def add_target_options(command: CommandCallback) -> CommandCallback:
    """Add the mutually exclusive `--data-dir` and `--deployment`. This must be the innermost decorator."""

    @data_dir_option
    @click.option(
        "--deployment",
        type=require_non_empty,
        metavar="TEXT",
        help="Name of a deployment on AWS, instead of --data-dir.",
    )
    @wraps(command)
    def run_with_target(deployment: str | None, **arguments: Any) -> None:
        if deployment and is_from_command_line("data_dir"):
            raise click.UsageError("Pass --data-dir or --deployment, not both.")
        # Other commands use these variables to select a remote service. Ignoring them would let the user
        # mistake a result from the default data directory for the remote service's.
        for environment_variable in ("MEMPROM_DEPLOYMENT", "MEMPROM_URL"):
            if os.environ.get(environment_variable) and not (deployment or is_from_command_line("data_dir")):
                raise click.UsageError(f"{environment_variable} is set. Pass --data-dir or --deployment.")
        command(deployment=deployment, **arguments)

    return run_with_target


@contextmanager
def connect_to_deployment(deployment: str) -> Iterator[tuple[boto3.Session, dict[str, str]]]:
    """Yield a boto3 session and the stack outputs. Raise AWS errors as `SetupError`, with their message."""
    import boto3
    from botocore.exceptions import BotoCoreError, ClientError

    # Imported here because `wiring` loads pydantic, which would slow down `--help`.
    from memory_promotion.wiring import get_stack_names

    try:
        session = boto3.Session()
        cloudformation = session.client("cloudformation")
        outputs: dict[str, str] = {}
        for stack_name in get_stack_names(deployment):
            try:
                (stack,) = cloudformation.describe_stacks(StackName=stack_name)["Stacks"]
            except ClientError as error:
                if "does not exist" not in str(error):
                    raise
                raise SetupError(
                    f"There is no stack {stack_name} in {session.region_name}. "
                    "Check --deployment and the region."
                ) from None
            if not stack.get("Outputs"):
                raise SetupError(f"The stack {stack_name} is not deployed: it is {stack['StackStatus']}.")
            outputs |= {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}
        yield session, outputs
    except (BotoCoreError, ClientError) as error:
        raise SetupError(str(error)) from error


@contextmanager
def connect_to_function(deployment: str, output_key: str) -> Iterator[FunctionInvoker]:
    from botocore.config import Config

    with connect_to_deployment(deployment) as (session, outputs):
        # The timeout allows for a paused Aurora cluster to resume.
        lambda_client = session.client("lambda", config=Config(read_timeout=180))

        def invoke_function(event: dict[str, Any]) -> dict[str, Any]:
            response = lambda_client.invoke(FunctionName=outputs[output_key], Payload=json.dumps(event))
            payload: dict[str, Any] = json.load(response["Payload"])
            if "FunctionError" in response:
                raise Unavailable(f"The function {outputs[output_key]} failed: {payload.get('errorMessage')}")
            return payload

        yield invoke_function
