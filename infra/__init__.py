"""The CDK application and its bundle, which need the checkout. The stacks are in `memory_promotion.cdk`."""
