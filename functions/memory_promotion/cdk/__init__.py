"""The CDK stacks and constructs. Requires the `cdk` extra and Node.js.

To deploy the service from another CDK app:

    deployment = load_deployment("saas-default", Path("settings"))
    add_stacks(app, deployment, "us-east-1", bundle=Path("bundle"))

`add_stacks` describes what `bundle` must contain.
"""

from typing import TYPE_CHECKING

from memory_promotion.cdk.deployment import Deployment, load_deployment

if TYPE_CHECKING:
    from memory_promotion.cdk.stacks import add_stacks

__all__ = ["Deployment", "add_stacks", "load_deployment"]


def __getattr__(name: str) -> object:
    """Import `add_stacks` on first use, because `aws_cdk` starts Node.js. `load_deployment` needs neither."""
    if name == "add_stacks":
        from memory_promotion.cdk.stacks import add_stacks

        return add_stacks
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
