"""The CDK application: `cdk deploy --all -c topology=NAME [-c settings=FILE]`."""

import os
import sys

from aws_cdk import App

from infra.bundle import build_bundle
from infra.tools import SETTINGS_DIRECTORY, TOOLS_DIRECTORY
from memory_promotion.cdk import add_stacks, load_deployment
from memory_promotion.domain.errors import SetupError


def main() -> None:
    app = App()
    get_context = app.node.try_get_context
    try:
        # The CDK CLI sets this variable only when it has credentials.
        can_deploy = "CDK_DEFAULT_ACCOUNT" in os.environ
        deployment = load_deployment(
            get_context("topology"),
            SETTINGS_DIRECTORY,
            get_context("settings"),
            allow_examples=not can_deploy,
        )
        add_stacks(
            app, deployment, os.environ["CDK_DEFAULT_REGION"], build_bundle(TOOLS_DIRECTORY / "bundle")
        )
    except SetupError as error:
        sys.exit(str(error))
    app.synth()


if __name__ == "__main__":
    main()
