"""Aurora PostgreSQL Serverless v2, accessible only through the Data API."""

import json
from typing import cast

from aws_cdk import Duration, RemovalPolicy
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_kms as kms
from aws_cdk import aws_rds as rds
from aws_cdk import aws_secretsmanager as secretsmanager
from constructs import Construct

from memory_promotion.adapters.postgres.migrations import APP_ROLE, JOBS_ROLE
from memory_promotion.cdk.deployment import Deployment
from memory_promotion.cdk.nag import acknowledge_finding

DATABASE_NAME = "memory"
ADMIN_ROLE = "memory_admin"
# A long-term support release, with pgvector 0.8.
DATABASE_ENGINE = rds.DatabaseClusterEngine.aurora_postgres(version=rds.AuroraPostgresEngineVersion.VER_17_7)


class AuroraDatabase(Construct):
    def __init__(self, scope: Construct, name: str, deployment: Deployment, encryption_key: kms.IKey) -> None:
        super().__init__(scope, name)
        admin_secret = self._create_role_secret(ADMIN_ROLE, encryption_key)
        self.admin_secret_arn = _get_secret_arn(admin_secret)
        self.app_secret_arn = _get_secret_arn(self._create_role_secret(APP_ROLE, encryption_key))
        self.jobs_secret_arn = _get_secret_arn(self._create_role_secret(JOBS_ROLE, encryption_key))
        subnet_type = ec2.SubnetType.PRIVATE_ISOLATED
        vpc = ec2.Vpc(
            self,
            "Network",
            max_azs=2,
            nat_gateways=0,
            subnet_configuration=[
                ec2.SubnetConfiguration(name="Isolated", subnet_type=subnet_type, cidr_mask=24)
            ],
        )
        acknowledge_finding(vpc, "VPC7", "It has no gateway, and its one security group admits nothing.")
        security_group = ec2.SecurityGroup(self, "Closed", vpc=vpc, allow_all_outbound=False)
        # Minor upgrades would move the cluster off the long-term support release.
        standby = rds.ClusterInstance.serverless_v2(
            "Standby", scale_with_writer=True, auto_minor_version_upgrade=False
        )
        self.cluster = rds.DatabaseCluster(
            self,
            "Cluster",
            engine=DATABASE_ENGINE,
            default_database_name=DATABASE_NAME,
            credentials=rds.Credentials.from_password(
                ADMIN_ROLE, admin_secret.secret_value_from_json("password")
            ),
            writer=rds.ClusterInstance.serverless_v2("Writer", auto_minor_version_upgrade=False),
            readers=[standby] if deployment.standby else [],
            serverless_v2_min_capacity=0 if deployment.is_dev else 0.5,
            serverless_v2_max_capacity=deployment.max_capacity,
            serverless_v2_auto_pause_duration=Duration.minutes(5) if deployment.is_dev else None,
            enable_data_api=True,
            vpc=vpc,
            vpc_subnets=ec2.SubnetSelection(subnet_type=subnet_type),
            security_groups=[security_group],
            # An erasure cannot reach the logs, so they omit an error's detail, which quotes the row, and the
            # failed statement, which may contain a password.
            parameters={"log_error_verbosity": "terse", "log_min_error_statement": "panic"},
            storage_encryption_key=encryption_key,
            backup=rds.BackupProps(retention=Duration.days(deployment.backup_days)),
            deletion_protection=True,
            removal_policy=RemovalPolicy.RETAIN,
        )
        acknowledge_finding(
            self.cluster, "RDS6", "The Data API signs in with a secret, and IAM decides who may use which."
        )
        # Retain the network and the parameter group too. The retained cluster still uses them, so deleting
        # them would fail.
        for resource in self.node.find_all():
            if isinstance(
                resource, ec2.CfnVPC | ec2.CfnSubnet | ec2.CfnSecurityGroup | rds.CfnDBClusterParameterGroup
            ):
                resource.apply_removal_policy(RemovalPolicy.RETAIN)

    def _create_role_secret(self, role: str, encryption_key: kms.IKey) -> secretsmanager.Secret:
        secret = secretsmanager.Secret(
            self,
            role,
            description=f"The database role {role}",
            encryption_key=encryption_key,
            generate_secret_string=secretsmanager.SecretStringGenerator(
                secret_string_template=json.dumps({"username": role}),
                generate_string_key="password",
                exclude_punctuation=True,
            ),
            removal_policy=RemovalPolicy.RETAIN,
        )
        acknowledge_finding(
            secret, "SMG4", "No network reaches the cluster, so the password is of no use without IAM."
        )
        return secret


def _get_secret_arn(secret: secretsmanager.Secret) -> str:
    """Return the ARN of `secret` from its `Id` attribute. `Ref` is the ARN on AWS, but not on ministack."""
    return cast(secretsmanager.CfnSecret, secret.node.default_child).attr_id
