"""boto3 clients of the service's AWS resources. They publish events, and read its events and executions."""

import json

from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.sqs.models import sqs_backends

from memory_promotion.local.aws import REGION
from memory_promotion.local.moto_hooks import stepfunctions_parser_backends
from memory_promotion.wiring import EVENT_SOURCE


class AwsClients:
    def __init__(self, aws):
        self.local_aws = aws
        self.eventbridge, self.s3, self.sqs, self.step_functions = map(
            aws.create_client, ("events", "s3", "sqs", "stepfunctions")
        )
        self._queue_url = self.sqs.create_queue(QueueName="published")["QueueUrl"]
        self._received_events = []
        self._ignored_arns = set()
        queue_attributes = self.sqs.get_queue_attributes(
            QueueUrl=self._queue_url, AttributeNames=["QueueArn"]
        )["Attributes"]
        pattern = json.dumps({"source": [EVENT_SOURCE]})
        self.eventbridge.put_rule(Name="published", EventBusName=aws.bus_name, EventPattern=pattern)
        targets = [{"Id": "queue", "Arn": queue_attributes["QueueArn"]}]
        self.eventbridge.put_targets(Rule="published", EventBusName=aws.bus_name, Targets=targets)

    def publish_event(self, name, detail, repeat_count=1, source="upstream"):
        entry = {
            "EventBusName": self.local_aws.bus_name,
            "Source": source,
            "DetailType": name,
            "Detail": json.dumps(detail),
        }
        assert self.eventbridge.put_events(Entries=[entry] * repeat_count)["FailedEntryCount"] == 0

    def upload_object(self, key, body):
        self.s3.put_object(Bucket=self.local_aws.bucket, Key=key, Body=body)
        return f"s3://{self.local_aws.bucket}/{key}"

    def list_keys(self, prefix):
        response = self.s3.list_objects_v2(Bucket=self.local_aws.bucket, Prefix=prefix)
        return [s3_object["Key"] for s3_object in response.get("Contents", [])]

    def list_events(self):
        while messages := self.sqs.receive_message(QueueUrl=self._queue_url, MaxNumberOfMessages=10).get(
            "Messages"
        ):
            self._received_events += [json.loads(message["Body"]) for message in messages]
            handles = [
                {"Id": message["MessageId"], "ReceiptHandle": message["ReceiptHandle"]}
                for message in messages
            ]
            self.sqs.delete_message_batch(QueueUrl=self._queue_url, Entries=handles)
        return self._received_events

    def clear_events(self):
        """Discard the captured events, because moto's queue slows down as it fills.

        The queue is cleared in moto's backend, since PurgeQueue is allowed only once a minute.
        """
        sqs_backends[DEFAULT_ACCOUNT_ID][REGION].get_queue("published")._messages.clear()
        self._received_events = []

    def _list_executions(self):
        """Return all executions from moto's backend. Its API would describe hundreds from other tests."""
        backend = stepfunctions_parser_backends[DEFAULT_ACCOUNT_ID][REGION]
        return list(backend.describe_state_machine(self.local_aws.state_machine_arn).executions)

    def ignore_existing_executions(self):
        self._ignored_arns = {execution.execution_arn for execution in self._list_executions()}

    def list_executions(self, tenant_id):
        return [
            self.step_functions.describe_execution(executionArn=execution.execution_arn)
            for execution in self._list_executions()
            if execution.execution_arn not in self._ignored_arns and tenant_id in str(execution.input_data)
        ]

    def fail_waiting_task(self, execution):
        """Fail a waiting execution with SendTaskFailure. moto's StopExecution leaves it running."""
        tasks = [
            event["taskScheduledEventDetails"]
            for event in self.get_execution_history(execution)
            if event["type"] == "TaskScheduled"
        ]
        self.step_functions.send_task_failure(
            taskToken=json.loads(tasks[-1]["parameters"])["Payload"]["taskToken"], error="Stop"
        )

    def get_execution_history(self, execution):
        return self.step_functions.get_execution_history(executionArn=execution["executionArn"])["events"]
