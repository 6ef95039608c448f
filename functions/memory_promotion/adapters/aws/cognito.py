"""Maps Cognito's access token claims, which include no tenant, to the claims that this service reads.

A machine client's tenant is registered in Parameter Store. A user's tenant is part of their group names.
"""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from memory_promotion.adapters.aws.errors import translate_aws_errors
from memory_promotion.domain.errors import Unauthenticated

if TYPE_CHECKING:
    from mypy_boto3_ssm import SSMClient

# `memprom tenant sign-in` listens here. Cognito allows an HTTP callback URL only for localhost.
LOOPBACK_CALLBACK_URL = "http://localhost:8976/"


def build_group_name(tenant_id: str, role: str) -> str:
    return f"{tenant_id}/{role}"


def parse_memberships(group_names: Iterable[str]) -> list[tuple[str, str]]:
    """Return (tenant id, role) pairs. Skip the groups that Cognito creates for federated providers."""
    parts = (name.partition("/") for name in group_names)
    return [(tenant_id, role) for tenant_id, _, role in parts if role]


class CognitoClaimsMapper:
    """Derives the tenant, user and roles from a token's `client_id` and Cognito groups.

    Of the token's own claims, only `sub` and `scope` are copied, because a client or a user could set others.
    """

    def __init__(self, ssm: SSMClient, clients_path: str, *user_client_ids: str | None) -> None:
        self._ssm = ssm
        self._clients_path = clients_path
        self._user_client_ids = user_client_ids

    def __call__(self, claims: dict[str, Any]) -> dict[str, Any]:
        if "client_id" not in claims:
            raise Unauthenticated("The token has no client_id claim.")
        is_user = claims["client_id"] in self._user_client_ids
        identity_claims = (
            _build_user_claims(claims) if is_user else self._fetch_client_claims(claims["client_id"])
        )
        return {"sub": claims["sub"], "scope": claims.get("scope")} | identity_claims

    def _fetch_client_claims(self, client_id: str) -> dict[str, Any]:
        with translate_aws_errors("Parameter Store"):
            try:
                response = self._ssm.get_parameter(Name=f"{self._clients_path}/{client_id}")
            except self._ssm.exceptions.ParameterNotFound:
                raise Unauthenticated("The token's client belongs to no tenant.") from None
        return dict(json.loads(response["Parameter"]["Value"]))


def _build_user_claims(claims: dict[str, Any]) -> dict[str, Any]:
    memberships = parse_memberships(claims.get("cognito:groups", ()))
    tenant_ids = {tenant_id for tenant_id, _ in memberships}
    if len(tenant_ids) != 1:
        raise Unauthenticated(
            f"A user must belong to one tenant, but this user belongs to {len(tenant_ids)}."
        )
    return {
        "tenant_id": tenant_ids.pop(),
        "user_id": claims["sub"],
        "roles": [role for _, role in memberships],
    }
