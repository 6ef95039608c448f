"""Times `tenant` and `redrive` against the AWS resources that they use, in ministack on loopback.

The times exclude AWS's latency. `tenant sign-in` waits for a person, so it is not timed.
"""

import json
from functools import partial
from pathlib import Path

from benchmarks.commands.stopwatch import REPEAT_COUNT, Stopwatch
from memory_promotion.adapters.aws.cognito_directory import CognitoDirectory
from memory_promotion.domain.identity import SCOPE_PREFIX, Permission, Principal
from tests.support.api.tenant import wait_until
from tests.support.infra.deployed import MinistackDeployment
from tests.support.infra.ministack import Ministack, run_ministack

# The number of clients, users, failed executions and dead letters at scale 1.
BASE_RESOURCE_COUNT = 10


def time_deployed_commands(stopwatch: Stopwatch, temporary_directory: Path, scale: int) -> None:
    resource_count = BASE_RESOURCE_COUNT * scale
    with run_ministack(temporary_directory) as aws:
        outputs = (
            _create_user_pool(aws, resource_count)
            | _create_failed_work(aws, resource_count)
            | {"SignInUrl": aws.url, "ApiUrl": aws.url}
        )
        MinistackDeployment(aws, outputs, None, "").create_stub_stacks("main", **outputs)
        time_command = Stopwatch(aws.environment, stopwatch.timings).time_command
        time_repeated = partial(time_command, repeat_count=REPEAT_COUNT)

        client_id = json.loads(
            time_repeated("`tenant add`", "tenant", "add", "acme", expected_output="secret")
        )["client_id"]
        time_repeated("`tenant token`", "tenant", "token", client_id, expected_output="ey")
        time_repeated("`tenant invite`", "tenant", "invite", "acme", "ada@example.org", expected_output="")
        time_repeated("`tenant list`", "tenant", "list", expected_output="ada@example.org")
        time_command("`tenant remove`", "tenant", "remove", client_id, expected_output="")
        time_command(
            "`redrive`",
            "redrive",
            expected_output=f"Started {resource_count} failed executions again.\nReplayed {resource_count}",
        )


def _create_user_pool(aws: Ministack, resource_count: int) -> dict[str, str]:
    cognito = aws.client("cognito-idp")
    user_pool_id = cognito.create_user_pool(PoolName="people")["UserPool"]["Id"]
    scopes = [{"ScopeName": permission, "ScopeDescription": permission} for permission in Permission]
    cognito.create_resource_server(
        UserPoolId=user_pool_id, Identifier=SCOPE_PREFIX, Name="memory", Scopes=scopes
    )
    directory = CognitoDirectory(aws, user_pool_id, "/clients")
    for number in range(resource_count):
        directory.add_client(Principal(tenant_id="acme", subject="new", permissions=["read"]))
        directory.invite_user("acme", f"reviewer-{number}@example.org", ["Reviewer"])
    return {"UserPoolId": user_pool_id, "ClientsPath": "/clients"}


def _create_failed_work(aws: Ministack, resource_count: int) -> dict[str, str]:
    step_functions = aws.client("stepfunctions")
    sqs = aws.client("sqs")
    trust_statement = {
        "Effect": "Allow",
        "Principal": {"Service": "states.amazonaws.com"},
        "Action": "sts:AssumeRole",
    }
    role = aws.client("iam").create_role(
        RoleName="failing", AssumeRolePolicyDocument=json.dumps({"Statement": [trust_statement]})
    )
    state_machine_arn = step_functions.create_state_machine(
        name="failing",
        definition=json.dumps({"StartAt": "Fail", "States": {"Fail": {"Type": "Fail"}}}),
        roleArn=role["Role"]["Arn"],
    )["stateMachineArn"]
    queue_url = sqs.create_queue(QueueName="letters")["QueueUrl"]
    for number in range(resource_count):
        step_functions.start_execution(stateMachineArn=state_machine_arn)
        dead_letter = {"type": "RunCompleted", "tenantId": "acme", "runId": f"run-{number}"}
        sqs.send_message(QueueUrl=queue_url, MessageBody=json.dumps(dead_letter))
    wait_until(
        lambda: (
            not step_functions.list_executions(stateMachineArn=state_machine_arn, statusFilter="RUNNING")[
                "executions"
            ]
        )
    )
    return {"StateMachineArn": state_machine_arn, "DeadLetterQueue": queue_url}
