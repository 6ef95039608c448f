"""The Cognito user pool, for machine clients and users. `memprom tenant` adds both."""

from typing import cast

from aws_cdk import Aws, CfnResource, Duration, RemovalPolicy
from aws_cdk import aws_cognito as cognito
from constructs import Construct

from memory_promotion.adapters.aws.cognito import LOOPBACK_CALLBACK_URL
from memory_promotion.cdk.deployment import Deployment
from memory_promotion.cdk.nag import acknowledge_finding
from memory_promotion.domain.identity import SCOPE_PREFIX, Permission


class UserPool(Construct):
    def __init__(self, scope: Construct, name: str, deployment: Deployment) -> None:
        super().__init__(scope, name)
        self.clients_path = f"/memory-promotion/{deployment.name}/clients"
        self.pool = cognito.UserPool(
            self,
            "Pool",
            self_sign_up_enabled=False,
            sign_in_aliases=cognito.SignInAliases(email=True),
            sign_in_case_sensitive=False,
            # `memprom tenant invite` finds a user by email address, so a new address must be verified before
            # it takes effect.
            keep_original=cognito.KeepOriginalAttrs(email=True),
            mfa=cognito.Mfa.REQUIRED,
            mfa_second_factor=cognito.MfaSecondFactor(otp=True, sms=False),
            account_recovery=cognito.AccountRecovery.EMAIL_ONLY,
            password_policy=cognito.PasswordPolicy(
                min_length=12,
                require_lowercase=True,
                require_uppercase=True,
                require_digits=True,
                require_symbols=True,
            ),
            feature_plan=cognito.FeaturePlan.LITE,
            deletion_protection=True,
            removal_policy=RemovalPolicy.RETAIN,
        )
        # Cognito has two issuer URL formats. `ORIGINAL` is the format of `issuer_url`, which the authorizer
        # checks.
        cast(CfnResource, self.pool.node.default_child).add_property_override(
            "IssuerConfiguration.Type", "ORIGINAL"
        )
        self.issuer_url = f"https://cognito-idp.{Aws.REGION}.amazonaws.com/{self.pool.user_pool_id}"
        acknowledge_finding(self.pool, "COG8", "People are invited, never sign up, and need a second factor.")
        scopes = [
            cognito.ResourceServerScope(scope_name=permission, scope_description=permission)
            for permission in Permission
        ]
        resource_server = self.pool.add_resource_server("Scopes", identifier=SCOPE_PREFIX, scopes=scopes)
        domain_prefix = f"memprom-{deployment.name}-{Aws.ACCOUNT_ID}"
        self.domain = self.pool.add_domain(
            "Domain", cognito_domain=cognito.CognitoDomainOptions(domain_prefix=domain_prefix)
        )
        self.sign_in_client = self.create_browser_client(
            self.pool,
            "SignIn",
            [
                cognito.OAuthScope.OPENID,
                *(
                    cognito.OAuthScope.resource_server(resource_server, resource_scope)
                    for resource_scope in scopes
                ),
            ],
            callback_urls=[LOOPBACK_CALLBACK_URL, *deployment.callback_urls],
        )

    def create_browser_client(
        self,
        scope: Construct,
        name: str,
        scopes: list[cognito.OAuthScope],
        callback_urls: list[str],
        logout_urls: list[str] | None = None,
    ) -> cognito.UserPoolClient:
        """Create a public OAuth client, which uses PKCE instead of a secret.

        The authorizer further restricts `scopes` to those that the user's Cognito groups grant.
        """
        return cognito.UserPoolClient(
            scope,
            name,
            user_pool=self.pool,
            o_auth=cognito.OAuthSettings(
                flows=cognito.OAuthFlows(authorization_code_grant=True),
                scopes=scopes,
                callback_urls=callback_urls,
                logout_urls=logout_urls,
            ),
            prevent_user_existence_errors=True,
            refresh_token_validity=Duration.hours(12),
        )
