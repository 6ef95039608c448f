"""Tests the Lambda entry points in process, with the environment variables from the templates."""

import json
import time
from contextlib import ExitStack
from types import SimpleNamespace
from unittest.mock import patch

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from werkzeug import Request, Response

from memory_promotion.adapters.postgres.migrations import migrate_database
from memory_promotion.adapters.postgres.psycopg_database import PsycopgDatabase
from memory_promotion.handlers import entry, migration
from memory_promotion.local.http_server import get_listener_url, open_listener, start_http_server
from memory_promotion.wiring import BASE_PATH
from tests.support.data_api.server import CLUSTER_ARN, build_secret_arn, serve_data_api
from tests.support.databases import create_empty_database
from tests.support.infra.templates import REGION
from tests.support.models.servers import API_KEY, TITAN_MODEL_ID, run_model_server

SIGNING_KEY = rsa.generate_private_key(public_exponent=65537, key_size=2048)


@pytest.fixture
def exit_stack():
    with ExitStack() as exit_stack:
        yield exit_stack


@pytest.fixture
def server_factory(exit_stack):
    def start_server(handle_request):
        listener = exit_stack.enter_context(open_listener(0))
        exit_stack.enter_context(start_http_server(Request.application(handle_request), listener, 1))
        return get_listener_url(listener)

    return start_server


@pytest.fixture
def environment_setter(synthesizer, exit_stack):
    def set_environment(topology, function, **overrides):
        variables = synthesizer(topology).get_environment(function) | {"AWS_DEFAULT_REGION": REGION}
        exit_stack.enter_context(patch.dict("os.environ", variables | overrides))

    return set_environment


def make_token(key_id="current", **claims):
    default_claims = {
        "iss": "https://login.example.com/",
        "aud": "factory.memory",
        "sub": "s",
        "exp": time.time() + 60,
    }
    return jwt.encode(default_claims | claims, jwt.Key.load(SIGNING_KEY, "RS256"), "RS256", {"kid": key_id})


def invoke_authorizer(access_token):
    return entry.authorizer({"headers": {"authorization": f"Bearer {access_token}"}}, None)["context"]


@pytest.fixture
def issuer(environment_setter, server_factory):
    public_jwk = jwt.algorithms.RSAAlgorithm.to_jwk(SIGNING_KEY.public_key(), as_dict=True) | {
        "kid": "current"
    }
    issuer = SimpleNamespace(status=200)
    url = server_factory(lambda _: Response(json.dumps({"keys": [public_jwk]}), issuer.status))
    environment_setter("on-prem", "authorizer", MEMPROM_JWKS_URL=url)
    return issuer


def test_external_issuer_claims_map_to_principal_of_deployment_tenant(issuer):
    principal = json.loads(
        invoke_authorizer(make_token(groups=["Observer"], roles=["PlatformAdmin"]))["principal"]
    )

    assert (principal["tenant_id"], principal["permissions"]) == ("acme", ["read"])


@pytest.mark.parametrize(
    ("claims", "expected_message"),
    [
        ({"tenant_id": "globex"}, "serves another tenant"),
        ({"key_id": "unknown"}, "not valid"),
        ({"aud": "another-api"}, "InvalidAudienceError"),
        ({"exp": 1}, "ExpiredSignatureError"),
    ],
    ids=str,
)
def test_rejected_token_has_no_principal_and_returns_401(issuer, claims, expected_message):
    authorizer_context = invoke_authorizer(make_token(**claims))

    response = entry.api({"requestContext": {"authorizer": {"lambda": authorizer_context}}}, None)

    assert (list(authorizer_context), response["statusCode"], expected_message in response["body"]) == (
        ["refusal"],
        401,
        True,
    )


def test_cached_authorization_expires_with_token(issuer):
    authorizer_context = invoke_authorizer(make_token(groups=["Observer"]))

    with patch.object(time, "time", return_value=time.time() + 61):
        response = entry.api({"requestContext": {"authorizer": {"lambda": authorizer_context}}}, None)

    assert (response["statusCode"], "expired" in response["body"]) == (401, True)


def test_issuer_outage_raises_instead_of_caching_denial(issuer):
    issuer.status = 503

    with pytest.raises(Exception, match="keys cannot be fetched"):
        invoke_authorizer(make_token())


@pytest.fixture
def doubles(runtime, exit_stack):
    """Test doubles for AWS: the Data API on the running service's database, the model server and moto."""
    logins = {build_secret_arn("app"): runtime.logins.app}
    models = exit_stack.enter_context(run_model_server())
    environment = {
        "AWS_ENDPOINT_URL": runtime.aws.endpoint_url,
        "AWS_ENDPOINT_URL_RDS_DATA": exit_stack.enter_context(serve_data_api(logins)),
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": models.url,
        "MEMPROM_CLUSTER_ARN": CLUSTER_ARN,
        "MEMPROM_APP_SECRET_ARN": build_secret_arn("app"),
    }
    return SimpleNamespace(logins=logins, models=models, environment=environment)


def create_database_for_embedder(embedder_name, dimensions, runtime, doubles):
    """Point `doubles` at a new database that is migrated for `embedder_name` and `dimensions`.

    The running service's database rejects the vectors of other embedders.
    """
    with PsycopgDatabase(admin_conninfo := create_empty_database(runtime.logins.admin)) as database:
        migrate_database(database, embedder_name, dimensions)
    database_name = conninfo_to_dict(admin_conninfo)["dbname"]
    doubles.logins[build_secret_arn("app")] = make_conninfo(runtime.logins.app, dbname=database_name)
    doubles.environment["MEMPROM_DATABASE"] = database_name


def get_search_status(api, tenant_id):
    principal = json.dumps({"tenant_id": tenant_id, "subject": "s", "permissions": ["read"]})
    authorizer_context = {"principal": principal, "expiresAt": str(time.time() + 60)}
    context = {"authorizer": {"lambda": authorizer_context}, "http": {"method": "POST"}, "stage": "$default"}
    event = {
        "routeKey": f"POST {BASE_PATH}/search",
        "requestContext": context,
        "body": '{"query": "billing"}',
    }
    return api(event, None)["statusCode"]


def test_model_role_is_assumed_only_for_its_tenant(environment_setter, doubles, server_factory, runtime):
    create_database_for_embedder(f"bedrock:{TITAN_MODEL_ID}", 512, runtime, doubles)
    access_key_ids = []

    def handle_bedrock_request(request):
        if json.loads(request.data)["inputText"] == "billing":
            access_key_ids.append(request.headers["Authorization"].split("Credential=")[1].split("/")[0])
        return Response(json.dumps({"embedding": [1.0] * 512}))

    environment_setter(
        "hybrid-compute",
        "api",
        **doubles.environment | {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": server_factory(handle_bedrock_request)},
    )
    api = entry.api

    assert [get_search_status(api, tenant_id) for tenant_id in ("acme", "globex", "acme")] == [200] * 3
    assumed_key_id, default_key_id, reused_key_id = access_key_ids
    assert (default_key_id, assumed_key_id[:4], reused_key_id) == ("testing", "ASIA", assumed_key_id)


def test_on_prem_calls_model_endpoint_with_api_key_from_secret(environment_setter, doubles, runtime):
    create_database_for_embedder("openai:embeddings", 384, runtime, doubles)
    secret = runtime.aws.create_client("secretsmanager").create_secret(Name="models", SecretString=API_KEY)
    endpoint_environment = {
        "MEMPROM_EMBEDDER_URL": doubles.models.openai_url,
        "MEMPROM_MODEL_URL": doubles.models.openai_url,
        "MEMPROM_EMBEDDER_DIMENSIONS": "384",
        "MEMPROM_API_KEY_SECRET_ARN": secret["ARN"],
    }
    environment_setter("on-prem", "api", **doubles.environment | endpoint_environment)

    assert get_search_status(entry.api, "acme") == 200
    # Check only the first text: a process embeds its similarity calibration sentences after its first query.
    assert [(call.model, call.data[0]) for call in doubles.models.calls] == [("embeddings", "billing")]


@pytest.mark.parametrize(
    ("request_type", "previous_migrations", "expected_status", "expected_reason"),
    [
        ("Update", "6", "FAILED", "migrated by a newer release"),
        ("Update", "7", "SUCCESS", ""),
        ("Delete", "6", "SUCCESS", ""),
    ],
    ids=["update-fails-with-cause", "rollback-keeps-schema", "delete-keeps-schema"],
)
def test_migration_handler_always_responds_to_cloudformation(
    environment_setter,
    doubles,
    runtime,
    server_factory,
    request_type,
    previous_migrations,
    expected_status,
    expected_reason,
):
    doubles.logins[build_secret_arn("admin")] = admin_conninfo = create_empty_database(runtime.logins.admin)
    with PsycopgDatabase(admin_conninfo) as database:
        create_table_sql = (
            "CREATE TABLE memory.installed AS SELECT 'migrations/9999.sql' AS name, '' AS fingerprint"
        )
        database.execute_statements(["CREATE SCHEMA memory", create_table_sql])
        (database_name,) = database.execute_query("SELECT to_jsonb(current_database())")
    database_environment = {
        "MEMPROM_ADMIN_SECRET_ARN": build_secret_arn("admin"),
        "MEMPROM_DATABASE": database_name,
    }
    environment_setter("saas-default", "migration", **doubles.environment | database_environment)
    responses = []
    event = {
        "RequestType": request_type,
        "ResponseURL": server_factory(
            lambda request: responses.append((request.content_type, json.loads(request.data))) or Response()
        ),
        "ResourceProperties": {"Migrations": "6"},
        "OldResourceProperties": {"Migrations": previous_migrations},
    }

    migration.handle(event | dict.fromkeys(("StackId", "RequestId", "LogicalResourceId"), "id"), None)

    ((content_type, response),) = responses
    assert (content_type, response["Status"], expected_reason in response.get("Reason", "")) == (
        None,
        expected_status,
        True,
    )
