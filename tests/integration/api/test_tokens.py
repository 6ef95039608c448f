"""Validation of the claims and signature of an access token."""

import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from memory_promotion.handlers.resolver import Resolver
from memory_promotion.local.issuer import AUDIENCE, ISSUER
from memory_promotion.wiring import ROUTES
from tests.support.api.tenant import Caller

pytestmark = pytest.mark.one_adapter


def make_claims(**overrides):
    default_claims = {
        "iss": ISSUER,
        "aud": AUDIENCE,
        "sub": "s",
        "exp": time.time() + 60,
        "tenant_id": "acme",
    }
    merged_claims = default_claims | {"scope": "factory.memory.read"} | overrides
    return {name: value for name, value in merged_claims.items() if value is not None}


@pytest.mark.parametrize(
    ("overrides", "status"),
    [
        ({}, 200),
        ({"scope": "openid factory.memory/read"}, 200),
        ({"scope": None, "roles": ["Observer"]}, 200),
        ({"scope": "read"}, 403),
        ({"roles": ["Guest"]}, 403),
        ({"scope": "factory.memory.write", "roles": ["Reviewer"]}, 403),
        ({"exp": 1}, 401),
        ({"exp": None}, 401),
        ({"iss": "someone-else"}, 401),
        ({"aud": "another-api"}, 401),
        ({"token_use": "id"}, 401),
        ({"tenant_id": None}, 401),
        ({"tenant_id": "../acme"}, 401),
        ({"project_ids": "billing"}, 401),
        ({"project_ids": []}, 401),
        ({"project_ids": [], "user_id": "rita", "scope": None, "roles": ["Reviewer"]}, 401),
        ({"project_ids": [], "user_id": "ada"}, 200),
    ],
    ids=str,
)
def test_claims_determine_response_status(runtime, http, overrides, status):
    token = jwt.encode(make_claims(**overrides), runtime.issuer.private_key, "RS256")

    assert Caller(http, runtime.api_url, token).get().status_code == status


def test_token_without_issuer_signature_is_rejected(runtime, http):
    other_key = jwt.Key.load(rsa.generate_private_key(public_exponent=65537, key_size=2048), "RS256")
    tokens = [
        jwt.encode(make_claims(), other_key, "RS256"),
        jwt.encode(make_claims(), None, "none"),
        "not.a.token",
    ]

    assert [Caller(http, runtime.api_url, token).get().status_code for token in tokens] == [401] * 3


def test_openapi_document_describes_every_route():
    paths = json.loads(Resolver().get_openapi_json_schema())["paths"]

    operation_ids = {operation["operationId"] for methods in paths.values() for operation in methods.values()}
    assert operation_ids == {route.operation.split(".")[1] for route in ROUTES}
