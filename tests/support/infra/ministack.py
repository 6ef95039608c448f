"""Runs ministack, an AWS emulator, on loopback, and runs the CDK CLI against it."""

import os
import signal
import ssl
import subprocess
import sys
from contextlib import contextmanager, suppress

import boto3
import httpx

from infra.tools import REPOSITORY_DIRECTORY, TOOLS_DIRECTORY
from memory_promotion.local.http_server import open_listener
from tests.support.api.tenant import wait_until

REGION = "us-east-1"


class Ministack:
    def __init__(self, port, directory):
        self.directory = directory
        self.url = f"https://localhost:{port}"
        self.certificate_path = str(directory / "ministack-tls/server.crt")
        self.environment = {
            "PATH": f"{TOOLS_DIRECTORY / 'bin'}:{os.environ['PATH']}",
            "HOME": str(directory),
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": self.url,
            # An IP address, because the CDK CLI would prefix a host name with the bucket name.
            "AWS_ENDPOINT_URL_S3": f"https://127.0.0.1:{port}",
            "CDK_DISABLE_CLI_TELEMETRY": "true",
        } | dict.fromkeys(("AWS_CA_BUNDLE", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"), self.certificate_path)
        self._session = boto3.Session("test", "test", region_name=REGION)

    def client(self, service):
        """Create a client. The name matches `boto3.Session.client`, so that this object can replace one."""
        return self._session.client(service, endpoint_url=self.url, verify=self.certificate_path)

    def create_http_client(self):
        return httpx.Client(
            verify=ssl.create_default_context(cafile=self.certificate_path), timeout=60, trust_env=False
        )

    def run_cdk(self, *arguments, **environment):
        command = [
            REPOSITORY_DIRECTORY / "node_modules/.bin/cdk",
            "--no-notices",
            "--output",
            self.directory / "cdk.out",
        ]
        result = subprocess.run(
            [*command, *arguments],
            cwd=REPOSITORY_DIRECTORY,
            env=self.environment | environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        failure_lines = [line for line in result.stderr.splitlines() if "FAILED" in line]
        assert result.returncode == 0, failure_lines or result.stderr

    def deploy_topology(self, topology, **environment):
        app = f"{sys.executable} -m tests.support.infra.ministack_app"
        options = ("--all", "--require-approval", "never", "--app", app, "-c", f"topology={topology}")
        self.run_cdk("deploy", *options, **environment)

    def is_healthy(self):
        with suppress(httpx.TransportError, OSError), self.create_http_client() as http:
            return http.get(f"{self.url}/_ministack/health").is_success


@contextmanager
def run_ministack(directory):
    with open_listener(0) as listener:
        port = listener.getsockname()[1]
    ministack = Ministack(port, directory)
    server_environment = {
        "GATEWAY_PORT": str(port),
        "BIND_HOST": "127.0.0.1",
        "SFTP_ENABLED": "0",
        "IOT_MTLS_ENABLED": "0",
        "LAMBDA_EXECUTOR": "local",
        "TMPDIR": str(directory),
        # A nonexistent socket, so that ministack cannot remove containers from this machine's Docker.
        "DOCKER_HOST": f"unix://{directory}/no-docker",
        # Runs each function under its IAM role, and enforces that role's policy.
        "AUTH": "true",
        # The buckets' policies deny plain HTTP.
        "USE_SSL": "1",
    }
    with (directory / "ministack.log").open("w") as log_file:
        process = subprocess.Popen(
            [TOOLS_DIRECTORY / "ministack/bin/ministack"],
            cwd=directory,
            env=ministack.environment | server_environment,
            stdout=log_file,
            stderr=log_file,
            start_new_session=True,
        )
    try:
        wait_until(ministack.is_healthy, timeout=60)
        yield ministack
    finally:
        # Kill the process group, because ministack runs Lambda functions as child processes.
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
