"""Configures the console's sign-in and, with Cognito, creates its OAuth client."""

from collections.abc import Mapping

from aws_cdk import aws_cognito as cognito
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from memory_promotion import wiring
from memory_promotion.bootstrap.settings import ENV_PREFIX, SignInSettings
from memory_promotion.cdk.constructs.user_pool import UserPool
from memory_promotion.cdk.deployment import Deployment
from memory_promotion.domain.identity import SCOPE_PREFIX, Permission

_SCOPES = [
    f"{SCOPE_PREFIX}/{permission}" for permission in (Permission.READ, Permission.REVIEW, Permission.ADMIN)
]


def add_console_sign_in(
    scope: Construct,
    deployment: Deployment,
    user_pool: UserPool | None,
    console_url: str,
    functions: Mapping[wiring.Function, lambda_.Function],
) -> None:
    sign_in_settings: SignInSettings | None = deployment.issuer.console if deployment.issuer else None
    if user_pool:
        # The client is in the service stack, because the data stack cannot refer to the API's URL.
        client = user_pool.create_browser_client(
            scope, "ConsoleClient", [*map(cognito.OAuthScope.custom, _SCOPES)], [console_url], [console_url]
        )
        client_id = client.user_pool_client_id
        domain_url = user_pool.domain.base_url()
        functions[wiring.AUTHORIZER_FUNCTION].add_environment(f"{ENV_PREFIX}CONSOLE_CLIENT_ID", client_id)
        sign_in_settings = SignInSettings(
            client_id=client_id,
            authorize_url=f"{domain_url}/oauth2/authorize",
            token_url=f"{domain_url}/oauth2/token",
            sign_out_url=f"{domain_url}/logout?client_id={client_id}&logout_uri={console_url}",
            scope=" ".join(_SCOPES),
        )
    if sign_in_settings:
        functions[wiring.API_FUNCTION].add_environment(
            f"{ENV_PREFIX}CONSOLE_SIGN_IN", sign_in_settings.model_dump_json()
        )
