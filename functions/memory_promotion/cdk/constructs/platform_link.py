"""Forwards one tenant's events between the deployment's bus and the platform's bus."""

from aws_cdk import Stack
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from constructs import Construct

from memory_promotion.cdk.constructs.rules import create_dead_letter_queue, list_publisher_rules
from memory_promotion.cdk.deployment import Deployment
from memory_promotion.cdk.grants import allow_actions, build_arn
from memory_promotion.domain.errors import SetupError
from memory_promotion.wiring import EVENT_SOURCE


class PlatformLink(Construct):
    def __init__(
        self, scope: Construct, deployment: Deployment, bus: events.IEventBus, platform_bus_arn: str
    ) -> None:
        super().__init__(scope, "Platform")
        _, partition, _, region, account, resource = platform_bus_arn.split(":", 5)
        if region != Stack.of(self).region:
            raise SetupError(f"platform_bus_arn is in {region}, so deploy there: rules are regional.")
        platform_rule_arn = (
            f"arn:{partition}:events:{region}:{account}:rule/{resource.removeprefix('event-bus/')}/*"
        )
        self.dead_letter_queue = create_dead_letter_queue(
            self, [platform_rule_arn, build_arn("events", f"rule/{bus.event_bus_name}/*")]
        )
        tenant_pattern = {"detail": {"tenantId": [deployment.tenant]}}

        # The inbound rules exclude the service's own `EVENT_SOURCE`, which prevents a forwarding loop.
        self._add_forwarding_rule(
            "Out", bus.event_bus_name, platform_bus_arn, tenant_pattern | {"source": [EVENT_SOURCE]}
        )
        for publisher in deployment.publishers:
            publisher_pattern = {
                "source": [publisher.source],
                "detail-type": [rule.name for rule in list_publisher_rules(publisher)],
            }
            self._add_forwarding_rule(
                f"In-{publisher.name}",
                platform_bus_arn,
                bus.event_bus_arn,
                tenant_pattern | publisher_pattern,
            )

    def _add_forwarding_rule(self, name: str, source_bus: str, destination_arn: str, pattern: object) -> None:
        role = iam.Role(self, f"{name}-role", assumed_by=iam.ServicePrincipal("events.amazonaws.com"))
        role.add_to_policy(allow_actions("events:PutEvents", destination_arn))
        target = events.CfnRule.TargetProperty(
            id="bus",
            arn=destination_arn,
            role_arn=role.role_arn,
            dead_letter_config=events.CfnRule.DeadLetterConfigProperty(arn=self.dead_letter_queue.queue_arn),
        )
        rule = events.CfnRule(self, name, event_bus_name=source_bus, event_pattern=pattern, targets=[target])
        rule.node.add_dependency(role)
