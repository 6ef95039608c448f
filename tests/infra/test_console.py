"""Tests the console's sign-in configuration, from the templates to the API function's responses."""

import json
from unittest.mock import patch

import pytest

from memory_promotion.adapters.aws.cognito import CognitoClaimsMapper
from memory_promotion.handlers import entry
from tests.support.infra.templates import REGION


def get_console_file(templates, file_name):
    """Invoke the API function as API Gateway does for a route without an authorizer."""
    event = {"routeKey": "GET /console/{file+}", "pathParameters": {"file": file_name}}
    with patch.dict("os.environ", templates.get_environment("api") | {"AWS_DEFAULT_REGION": REGION}):
        return entry.api(event | {"headers": {}, "requestContext": {}}, None)


def get_sign_in_config(templates):
    return json.loads(get_console_file(templates, "config.json")["body"])["signIn"]


def test_cognito_console_client_redirects_to_console_url(synthesizer):
    templates = synthesizer("saas-default")
    sign_in_config = get_sign_in_config(templates)
    authorizer_environment = templates.get_environment("authorizer")
    client = templates.get_resources_by_id("Cognito::UserPoolClient")[sign_in_config["clientId"]]
    url = templates.outputs["ConsoleUrl"]

    assert (client["CallbackURLs"], client["LogoutURLs"]) == ([url], [url])
    assert sign_in_config["scope"].split() == client["AllowedOAuthScopes"]
    assert sign_in_config["tokenUrl"] == f"{templates.outputs['SignInUrl']}/oauth2/token"
    assert (
        sign_in_config["clientId"]
        == authorizer_environment["MEMPROM_CONSOLE_CLIENT_ID"]
        != authorizer_environment["MEMPROM_SIGN_IN_CLIENT_ID"]
    )


@pytest.mark.parametrize("client_id", ["terminal", "console"])
def test_terminal_and_console_client_tokens_map_to_user_roles(client_id):
    claims = {"client_id": client_id, "sub": "rita", "cognito:groups": ["acme/Reviewer"]}

    assert CognitoClaimsMapper(None, "/clients", "terminal", "console")(claims)["roles"] == ["Reviewer"]


def test_csp_allows_connections_only_to_self_and_external_issuer(synthesizer):
    templates = synthesizer("on-prem")

    policy = get_console_file(templates, "index.html")["headers"]["Content-Security-Policy"]

    assert policy.endswith("connect-src 'self' https://login.example.com")
    assert get_sign_in_config(templates)["clientId"] == "memory-console"
    assert get_sign_in_config(synthesizer("hybrid")) is None
