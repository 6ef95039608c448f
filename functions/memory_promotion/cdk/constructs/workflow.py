"""The state machine, and the schedules of the periodic functions."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta

from aws_cdk import Aws, Duration, RemovalPolicy
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from aws_cdk import aws_scheduler as scheduler
from aws_cdk import aws_scheduler_targets as targets
from aws_cdk import aws_stepfunctions as states
from constructs import Construct

from memory_promotion.assets import get_state_machine_path
from memory_promotion.cdk.deployment import Deployment
from memory_promotion.cdk.grants import allow_actions
from memory_promotion.cdk.nag import acknowledge_finding
from memory_promotion.domain.errors import SetupError
from memory_promotion.wiring import SCHEDULES, STATE_MACHINE_FUNCTIONS, Function, Schedule

type LambdaFunctions = Mapping[Function, lambda_.Function]
# The maximum time for which Lambda queues an asynchronous invocation.
_MAX_ASYNC_EVENT_AGE = timedelta(hours=6)


def create_state_machine(scope: Construct, name: str, functions: LambdaFunctions) -> states.StateMachine:
    """Create the state machine with the fixed `name`, because `functions` need its ARN before it exists."""
    function_arns = {
        placeholder: functions[function].function_arn
        for placeholder, function in STATE_MACHINE_FUNCTIONS.items()
    }
    log_group = logs.LogGroup(
        scope,
        "WorkflowLog",
        # With this prefix, log delivery needs no entry of its own in the account's size-limited CloudWatch
        # Logs resource policy.
        log_group_name=f"/aws/vendedlogs/states/{name}",
        retention=logs.RetentionDays.THREE_MONTHS,
        removal_policy=RemovalPolicy.DESTROY,
    )
    state_machine = states.StateMachine(
        scope,
        "Workflow",
        state_machine_name=name,
        definition_body=states.DefinitionBody.from_string(get_state_machine_path().read_text("utf-8")),
        definition_substitutions=function_arns | {"Partition": Aws.PARTITION},
        logs=states.LogOptions(
            destination=log_group, level=states.LogLevel.ERROR, include_execution_data=False
        ),
        tracing_enabled=True,
    )
    state_machine.add_to_role_policy(allow_actions("lambda:InvokeFunction", *function_arns.values()))
    acknowledge_finding(
        state_machine, "SF1", "Errors are logged. Step Functions itself keeps every event for 90 days."
    )
    return state_machine


def add_schedules(scope: Construct, deployment: Deployment, functions: LambdaFunctions) -> None:
    for schedule in SCHEDULES:
        function = functions[schedule.function]
        interval = max(schedule.interval, timedelta(hours=1)) if deployment.is_dev else schedule.interval
        # The invocation is asynchronous. Without `max_event_age`, Lambda would queue throttled invocations
        # for hours, and then run them concurrently.
        max_event_age = Duration.seconds(min(interval, _MAX_ASYNC_EVENT_AGE).total_seconds())
        function.configure_async_invoke(max_event_age=max_event_age)
        scheduler.Schedule(
            scope,
            f"{schedule.function.name}-schedule",
            schedule=scheduler.ScheduleExpression.expression(
                build_cron_expression(replace(schedule, interval=interval))
            ),
            target=targets.LambdaInvoke(
                function, input=scheduler.ScheduleTargetInput.from_object({}), max_event_age=max_event_age
            ),
        )


def build_cron_expression(schedule: Schedule) -> str:
    """Return the cron expression of `schedule`.

    Unlike rate expressions, cron expressions are aligned to the clock, so a paused cluster resumes once for
    all scheduled functions.
    """
    minutes = schedule.interval // timedelta(minutes=1)
    if minutes == 24 * 60:
        return f"cron(0 {schedule.hour} * * ? *)"
    if not minutes or 60 % minutes:
        raise SetupError(f"The schedule of {schedule.function.name} must divide an hour, or be a day.")
    return "cron(0 * * * ? *)" if minutes == 60 else f"cron(0/{minutes} * * * ? *)"
