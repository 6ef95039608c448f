"""Publishes notifications for reviewers and administrators to an SNS topic."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from memory_promotion.adapters.aws.errors import translate_aws_errors

if TYPE_CHECKING:
    from mypy_boto3_sns import SNSClient


@dataclass(frozen=True)
class SnsNotifier:
    client: SNSClient
    topic_arn: str
    console_url: str

    def send_notification(self, tenant_id: str, subject: str, message: str) -> None:
        """Publish `message` with a `tenantId` attribute, which a subscription's filter policy can match."""
        with translate_aws_errors("SNS"):
            self.client.publish(
                TopicArn=self.topic_arn,
                Subject=subject,
                Message=message,
                MessageAttributes={"tenantId": {"DataType": "String", "StringValue": tenant_id}},
            )
