"""Each publisher's IAM resources: a managed policy and, for another account, a role to assume."""

from aws_cdk import CfnOutput, Stack
from aws_cdk import aws_iam as iam
from constructs import Construct

from memory_promotion.cdk.constructs.rules import list_publisher_rules
from memory_promotion.cdk.data_stack import DataStack
from memory_promotion.cdk.deployment import Deployment
from memory_promotion.cdk.grants import allow_actions, allow_kms_via_s3, allow_put_events


def add_publishers(stack: Stack, deployment: Deployment, data_stack: DataStack, bus_arn: str) -> None:
    for publisher in deployment.publishers:
        scope = Construct(stack, f"publisher-{publisher.name}")
        tenant_id = deployment.get_publisher_tenant(publisher)
        inbox_arn = data_stack.bucket_arn + (f"/inbox/{tenant_id}/*" if tenant_id else "/inbox/*")
        policy = iam.ManagedPolicy(
            scope,
            "Policy",
            statements=[
                allow_put_events(
                    bus_arn, publisher.source, [rule.name for rule in list_publisher_rules(publisher)]
                ),
                allow_actions("s3:PutObject s3:AbortMultipartUpload", inbox_arn),
                allow_kms_via_s3(data_stack),
            ],
        )
        output_prefix = "Publisher" + publisher.name.title().replace("-", "")
        CfnOutput(stack, f"{output_prefix}Policy", value=policy.managed_policy_arn)
        if publisher.principal:
            trusted_principal = iam.ArnPrincipal(publisher.principal)
            role = iam.Role(scope, "Role", assumed_by=trusted_principal, managed_policies=[policy])
            CfnOutput(stack, f"{output_prefix}Role", value=role.role_arn)
