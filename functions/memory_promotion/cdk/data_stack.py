"""The stateful resources. They are retained when the stack is deleted.

Do not change a construct id here: a new logical id makes CloudFormation replace the resource.
"""

from aws_cdk import CfnOutput, Duration, Environment, RemovalPolicy, Stack
from aws_cdk import aws_kms as kms
from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3 as s3
from constructs import Construct

from memory_promotion.cdk.constructs.database import AuroraDatabase
from memory_promotion.cdk.constructs.user_pool import UserPool
from memory_promotion.cdk.deployment import Deployment
from memory_promotion.cdk.nag import acknowledge_finding


class DataStack(Stack):
    def __init__(self, scope: Construct, name: str, deployment: Deployment, env: Environment) -> None:
        super().__init__(scope, name, env=env, termination_protection=True)
        self.encryption_key = kms.Key(
            self, "Key", enable_key_rotation=True, removal_policy=RemovalPolicy.RETAIN
        )
        self.database = AuroraDatabase(self, "Database", deployment, self.encryption_key)
        self.user_pool = None if deployment.issuer else UserPool(self, "Users", deployment)
        self.bucket = s3.Bucket(
            self,
            "Content",
            # A versioned bucket would keep what an erasure deletes.
            versioned=False,
            encryption_key=self.encryption_key,
            bucket_key_enabled=True,
            enforce_ssl=True,
            block_public_access=s3.BlockPublicAccess.BLOCK_ALL,
            removal_policy=RemovalPolicy.RETAIN,
            lifecycle_rules=[
                # Inbox objects are not yet redacted. An object whose event never arrives expires after 14
                # days, which is also the retention of the dead-letter queue.
                s3.LifecycleRule(prefix="inbox/", expiration=Duration.days(14)),
                s3.LifecycleRule(abort_incomplete_multipart_upload_after=Duration.days(1)),
            ],
        )
        acknowledge_finding(
            self.bucket, "S1", "Publishers choose inbox keys, so access logs could keep what is erased."
        )
        self.rejection_log_group = logs.LogGroup(
            self, "Rejections", retention=logs.RetentionDays.ONE_YEAR, removal_policy=RemovalPolicy.RETAIN
        )
        # Exported explicitly, so that the export names are known before synthesis: cdk-nag findings contain
        # them.
        self.bucket_arn = self.export_value(self.bucket.bucket_arn)
        self.rejection_log_group_name = self.export_value(self.rejection_log_group.log_group_name)

        outputs = {
            "Bucket": self.bucket.bucket_name,
            "Cluster": self.database.cluster.cluster_identifier,
            "RejectionsLogGroup": self.rejection_log_group.log_group_name,
        }
        if self.user_pool:
            outputs |= {
                "UserPoolId": self.user_pool.pool.user_pool_id,
                "SignInUrl": self.user_pool.domain.base_url(),
                "SignInClientId": self.user_pool.sign_in_client.user_pool_client_id,
                "ClientsPath": self.user_pool.clients_path,
            }
        for output_name, value in outputs.items():
            CfnOutput(self, output_name, value=value)
