"""Tests using `memory_promotion.cdk` from another CDK app."""

import subprocess
import sys

from aws_cdk import App, Stack
from aws_cdk import aws_s3 as s3

from memory_promotion.cdk import Deployment, add_stacks
from tests.support.infra.templates import REGION


def test_stacks_synthesize_in_app_with_other_stacks(synthesizer, tmp_path):
    app = App(outdir=str(tmp_path))
    # This bucket violates cdk-nag's rules, since it has no access log.
    s3.Bucket(Stack(app, "agents"), "Uploads")
    deployment = Deployment(topology="saas-default")

    add_stacks(app, deployment, REGION, synthesizer.bundle_directory, enable_nag_checks=False)

    stack_names = {stack.stack_name for stack in app.synth().stacks}
    assert stack_names == {"agents", "memory-promotion-main", "memory-promotion-main-data"}


def test_importing_load_deployment_does_not_import_aws_cdk():
    script = "import sys; from memory_promotion.cdk import load_deployment; print('aws_cdk' in sys.modules)"

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
