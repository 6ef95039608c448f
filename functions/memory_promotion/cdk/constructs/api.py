"""The HTTP API: the routes in `wiring.ROUTES` behind the authorizer, and the console's static files."""

import json

from aws_cdk import Duration
from aws_cdk import aws_apigatewayv2 as gateway
from aws_cdk import aws_lambda as lambda_
from aws_cdk.aws_apigatewayv2_authorizers import HttpLambdaAuthorizer, HttpLambdaResponseType
from aws_cdk.aws_apigatewayv2_integrations import HttpLambdaIntegration
from constructs import Construct

from memory_promotion.cdk.constructs.function import create_log_group
from memory_promotion.cdk.deployment import Deployment
from memory_promotion.cdk.nag import acknowledge_finding
from memory_promotion.wiring import BASE_PATH, CONSOLE_PATH, CONSOLE_PATHS, ROUTES

# `routeKey` is logged instead of the path, which may contain a caller's ids.
_ACCESS_LOG_FIELDS = (
    "requestId",
    "requestTime",
    "routeKey",
    "status",
    "responseLatency",
    "error.responseType",
)


class Api(Construct):
    def __init__(
        self,
        scope: Construct,
        deployment: Deployment,
        api_function: lambda_.IFunction,
        authorizer_function: lambda_.IFunction,
    ) -> None:
        super().__init__(scope, "Http")
        cors = gateway.CorsPreflightOptions(
            allow_origins=deployment.allowed_origins,
            allow_methods=[gateway.CorsHttpMethod.ANY],
            allow_headers=["authorization", "content-type"],
            expose_headers=["retry-after"],
        )
        self.http_api = gateway.HttpApi(
            self,
            "Api",
            api_name=f"memory-promotion-{deployment.name}",
            create_default_stage=False,
            cors_preflight=cors if deployment.allowed_origins else None,
            # The authorizer's result is cached by token for all routes, so the API function checks each
            # route's scopes.
            default_authorizer=HttpLambdaAuthorizer(
                "Tokens",
                authorizer_function,
                response_types=[HttpLambdaResponseType.SIMPLE],
                results_cache_ttl=Duration.minutes(5),
            ),
        )
        # One permission per route would soon exceed the 20 KB limit of the function's resource policy.
        integration = HttpLambdaIntegration("Function", api_function, scope_permission_to_route=False)
        for route in ROUTES:
            self.http_api.add_routes(
                path=route.full_path, methods=[gateway.HttpMethod[route.method]], integration=integration
            )
        for path in CONSOLE_PATHS:
            [public_route] = self.http_api.add_routes(
                path=path,
                methods=[gateway.HttpMethod.GET],
                integration=integration,
                authorizer=gateway.HttpNoneAuthorizer(),
            )
            acknowledge_finding(
                public_route, "APIG4", "The console's files hold no data, and are needed to sign in."
            )
        rate_limit = deployment.requests_per_second
        gateway.CfnStage(
            self,
            "Stage",
            api_id=self.http_api.api_id,
            stage_name="$default",
            auto_deploy=True,
            default_route_settings=gateway.CfnStage.RouteSettingsProperty(
                throttling_rate_limit=rate_limit, throttling_burst_limit=min(2 * rate_limit, 5_000)
            ),
            access_log_settings=gateway.CfnStage.AccessLogSettingsProperty(
                destination_arn=create_log_group(self, "AccessLog").log_group_arn,
                format=json.dumps({field: f"$context.{field}" for field in _ACCESS_LOG_FIELDS}),
            ),
        )
        self.url = self.http_api.api_endpoint + BASE_PATH
        self.console_url = self.http_api.api_endpoint + CONSOLE_PATH
