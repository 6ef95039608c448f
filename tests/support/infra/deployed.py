"""Operates a deployment in ministack, as its operator and its publishers would."""

import base64
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from unittest.mock import patch
from urllib.parse import parse_qsl, urlsplit
from uuid import uuid4

from click.testing import CliRunner
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP

from memory_promotion.cli import sign_in
from memory_promotion.cli.main import main
from memory_promotion.wiring import BASE_PATH, get_stack_names
from tests.support.api.tenant import Caller
from tests.support.infra.ministack import Ministack


def build_mfa_form(enrolment_page):
    """Return the form that enrols a TOTP authenticator, which the user pool requires at first sign-in."""
    mfa_token = re.search(r'name="mfa_token" value="([^"]+)"', enrolment_page)[1]
    secret = re.search(r'id="secretKey"[^>]*>(\w+)<', enrolment_page)[1]
    key = base64.b32decode(secret + "=" * (-len(secret) % 8))
    code = TOTP(key, length=6, algorithm=SHA1(), time_step=30).generate(time.time())
    return {"mfa_token": mfa_token, "userCode": code.decode()}


@dataclass
class MinistackDeployment:
    aws: Ministack
    outputs: dict
    http: object
    admin_conninfo: str

    def invoke_command(self, *arguments):
        # ministack serves the sign-in domain and the API on its own port.
        request_access_token = sign_in._request_access_token
        with (
            patch.dict("os.environ", self.aws.environment),
            patch.object(
                sign_in,
                "_request_access_token",
                lambda _, *request: request_access_token(self.aws.url, *request),
            ),
        ):
            return CliRunner().invoke(main, arguments, catch_exceptions=False)

    def run_command(self, *arguments):
        result = self.invoke_command(*arguments)
        assert result.exit_code == 0, result.output
        return result.stdout.strip()

    def create_stub_stacks(self, name, **outputs):
        """Create the stacks of deployment `name` with only `outputs`. The commands read nothing else."""
        template = {
            "Resources": {"Nothing": {"Type": "AWS::CloudFormation::WaitConditionHandle"}},
            "Outputs": {output: {"Value": value} for output, value in outputs.items()},
        }
        cloudformation = self.aws.client("cloudformation")
        for stack in get_stack_names(name):
            cloudformation.create_stack(StackName=stack, TemplateBody=json.dumps(template))
            cloudformation.get_waiter("stack_create_complete").wait(
                StackName=stack, WaiterConfig={"Delay": 1}
            )

    def make_caller(self, token):
        api_id = re.match(r"https?://(\w+)\.", self.outputs["ApiUrl"])[1]
        return Caller(self.http, f"{self.aws.url}/_aws/execute-api/{api_id}/$default{BASE_PATH}", token)

    def create_client_caller(self, tenant_id, scopes):
        client_id = json.loads(self.run_command("tenant", "add", tenant_id, "--scopes", scopes))["client_id"]
        return self.make_caller(self.run_command("tenant", "token", client_id))

    def sign_in_user(self, email, password):
        """Sign in and return the access token. A thread submits the forms instead of a browser."""

        def submit_sign_in_forms(sign_in_url):
            form = dict(parse_qsl(urlsplit(sign_in_url).query)) | {"username": email, "password": password}
            enrolment_page = self.http.post(f"{self.aws.url}/login", data=form).text
            return self.http.post(
                f"{self.aws.url}/login", data=build_mfa_form(enrolment_page), follow_redirects=True
            )

        with (
            patch.dict("os.environ", self.aws.environment),
            patch.object(sign_in, "_SIGN_IN_TIMEOUT_SECONDS", 30),
            ThreadPoolExecutor(1) as executor,
        ):
            open_browser = partial(executor.submit, submit_sign_in_forms)
            return sign_in.fetch_user_token(self.aws.url, self.outputs["SignInClientId"], open_browser)

    def upload_to_inbox(self, tenant_id, body):
        bucket = self.outputs["Bucket"]
        key = f"inbox/{tenant_id}/{uuid4()}.json"
        self.aws.client("s3").put_object(Bucket=bucket, Key=key, Body=json.dumps(body))
        return f"s3://{bucket}/{key}"

    def publish_event(self, source, name, **detail):
        detail = json.dumps({"eventId": str(uuid4())} | detail)
        entry = {
            "EventBusName": self.outputs["BusName"],
            "Source": source,
            "DetailType": name,
            "Detail": detail,
        }
        assert self.aws.client("events").put_events(Entries=[entry])["FailedEntryCount"] == 0

    def list_executions(self, tenant_id, event_type):
        step_functions = self.aws.client("stepfunctions")
        summaries = step_functions.list_executions(stateMachineArn=self.outputs["StateMachineArn"])[
            "executions"
        ]
        executions = (
            step_functions.describe_execution(executionArn=execution["executionArn"])
            for execution in summaries
        )
        expected_fields = {"tenantId": tenant_id, "type": event_type}
        return [
            execution
            for execution in executions
            if expected_fields.items() <= json.loads(execution["input"]).items()
        ]

    def list_execution_statuses(self, tenant_id, event_type):
        return [execution["status"] for execution in self.list_executions(tenant_id, event_type)]

    def has_entered_state(self, tenant_id, event_type, state_name):
        get_history = self.aws.client("stepfunctions").get_execution_history
        return any(
            event.get("stateEnteredEventDetails", {}).get("name") == state_name
            for execution in self.list_executions(tenant_id, event_type)
            for event in get_history(executionArn=execution["executionArn"])["events"]
        )
