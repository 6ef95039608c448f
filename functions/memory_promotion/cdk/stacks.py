"""Adds the data stack and the service stack to a CDK app."""

from pathlib import Path

from aws_cdk import App, Environment, Validations
from cdk_nag import AwsSolutionsChecks

from memory_promotion.cdk.data_stack import DataStack
from memory_promotion.cdk.deployment import Deployment
from memory_promotion.cdk.service_stack import ServiceStack
from memory_promotion.wiring import get_stack_names


def add_stacks(
    app: App, deployment: Deployment, region: str, bundle: Path, *, enable_nag_checks: bool = True
) -> ServiceStack:
    """Add the data stack and the service stack to `app`, and return the service stack.

    `bundle` is the directory that becomes the code of every Lambda function. It must contain this package
    and the dependencies of its `service` extra at the top level, built for Linux on arm64 and for
    `wiring.PYTHON_VERSION`:

        uv pip install --target bundle --python-version 3.14 --python-platform aarch64-manylinux_2_34 \\
            --only-binary :all: "dist/memory_promotion-VERSION-py3-none-any.whl[service]"

    The package must be the same version that calls this function, because the routes, the state machine
    and the fingerprint of the migrations come from the caller's copy. `infra/bundle.py` builds such a
    directory, and also precompiles its bytecode, which shortens cold starts.

    `enable_nag_checks` applies cdk-nag's AWS Solutions rules to every stack in `app`, so a finding in one
    of the caller's own stacks fails the synthesis too. The stacks are tested with the `context` flags in
    this repository's cdk.json.
    """
    service_stack_name, data_stack_name = get_stack_names(deployment.name)
    # The account is left unset, so that synthesis makes no AWS lookups.
    environment = Environment(region=region)
    data_stack = DataStack(app, data_stack_name, deployment, environment)
    if enable_nag_checks:
        Validations.of(app).add_plugins(AwsSolutionsChecks(app))
    return ServiceStack(app, service_stack_name, deployment, environment, data_stack, bundle)
