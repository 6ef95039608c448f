"""Manages a tenant's machine clients and users, in the format that `cognito.CognitoClaimsMapper` reads."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import boto3

from memory_promotion.adapters.aws.cognito import build_group_name, parse_memberships
from memory_promotion.domain.errors import Conflict, NotFound
from memory_promotion.domain.identity import SCOPE_PREFIX, Principal


class CognitoDirectory:
    def __init__(self, session: boto3.Session, pool_id: str, clients_path: str) -> None:
        self._cognito = session.client("cognito-idp")
        self._ssm = session.client("ssm")
        self._pool_id = pool_id
        self._clients_path = clients_path

    def add_client(self, principal: Principal) -> tuple[str, str]:
        """Create a machine client, and return its id and secret.

        If the write to Parameter Store fails, the client has no tenant and its tokens are rejected.
        """
        client = self._cognito.create_user_pool_client(
            UserPoolId=self._pool_id,
            ClientName=principal.tenant_id,
            GenerateSecret=True,
            AllowedOAuthFlowsUserPoolClient=True,
            AllowedOAuthFlows=["client_credentials"],
            AllowedOAuthScopes=[
                f"{SCOPE_PREFIX}/{permission}" for permission in sorted(principal.permissions)
            ],
            # Without this argument, Cognito's default flows would also let the client sign users in.
            ExplicitAuthFlows=["ALLOW_REFRESH_TOKEN_AUTH"],
        )["UserPoolClient"]
        claims = principal.model_dump_json(
            include={"tenant_id", "agent_id", "project_ids"}, exclude_defaults=True
        )
        self._ssm.put_parameter(
            Name=f"{self._clients_path}/{client['ClientId']}", Value=claims, Type="String"
        )
        return client["ClientId"], client["ClientSecret"]

    def get_client_secret(self, client_id: str) -> str:
        response = self._cognito.describe_user_pool_client(UserPoolId=self._pool_id, ClientId=client_id)
        if not (secret := response["UserPoolClient"].get("ClientSecret")):
            raise NotFound(f"{client_id} is not a machine client: it has no secret.")
        return secret

    def remove_client(self, client_id: str) -> None:
        # Raises `NotFound` for a client without a secret, which protects the users' sign-in client.
        self.get_client_secret(client_id)
        with suppress(self._ssm.exceptions.ParameterNotFound):
            self._ssm.delete_parameter(Name=f"{self._clients_path}/{client_id}")
        self._cognito.delete_user_pool_client(UserPoolId=self._pool_id, ClientId=client_id)

    def list_clients(self) -> Iterator[dict[str, Any]]:
        for page in self._ssm.get_paginator("get_parameters_by_path").paginate(Path=self._clients_path):
            for parameter in page["Parameters"]:
                yield {"client_id": parameter["Name"].rpartition("/")[2]} | json.loads(parameter["Value"])

    def invite_user(self, tenant_id: str, email: str, roles: Sequence[str]) -> None:
        """Create the user `email` if necessary, and replace their roles in `tenant_id` with `roles`.

        Cognito emails a new user a temporary password.
        """
        errors = self._cognito.exceptions
        pool_id = self._pool_id
        with suppress(errors.UsernameExistsException):
            self._cognito.admin_create_user(
                UserPoolId=pool_id,
                Username=email,
                UserAttributes=[
                    {"Name": "email", "Value": email},
                    {"Name": "email_verified", "Value": "true"},
                ],
                DesiredDeliveryMediums=["EMAIL"],
            )
        memberships = self._list_memberships(email)
        if other_tenant_ids := {member_tenant_id for member_tenant_id, _ in memberships} - {tenant_id}:
            raise Conflict(
                f"This user belongs to {other_tenant_ids.pop()}, and a user can have only one tenant."
            )
        for role in {role for _, role in memberships} - set(roles):
            group = build_group_name(tenant_id, role)
            self._cognito.admin_remove_user_from_group(UserPoolId=pool_id, Username=email, GroupName=group)
        for group in (build_group_name(tenant_id, role) for role in roles):
            with suppress(errors.GroupExistsException):
                self._cognito.create_group(UserPoolId=pool_id, GroupName=group)
            self._cognito.admin_add_user_to_group(UserPoolId=pool_id, Username=email, GroupName=group)

    def remove_user(self, email: str) -> None:
        self._cognito.admin_delete_user(UserPoolId=self._pool_id, Username=email)

    def list_users(self) -> Iterator[dict[str, Any]]:
        for page in self._cognito.get_paginator("list_users").paginate(UserPoolId=self._pool_id):
            for user in page["Users"]:
                attributes = {attribute["Name"]: attribute["Value"] for attribute in user["Attributes"]}
                if memberships := self._list_memberships(user["Username"]):
                    identity = {"email": attributes.get("email"), "user_id": attributes["sub"]}
                    yield identity | {
                        "tenant_id": memberships[0][0],
                        "roles": sorted(role for _, role in memberships),
                    }

    def _list_memberships(self, username: str) -> list[tuple[str, str]]:
        groups = self._cognito.admin_list_groups_for_user(UserPoolId=self._pool_id, Username=username)
        return parse_memberships(group["GroupName"] for group in groups["Groups"])
