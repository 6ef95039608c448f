"""Tests the console's static files, and the commands that open the console."""

import os
import pty
import re
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.api.tenant import Caller, assert_success, wait_until
from tests.support.server import MEMPROM_EXECUTABLE, run_memprom


def open_console_link(http, link):
    url, token = re.fullmatch(r"(.+)/console#token=(\S+)\s*", link).groups()
    assert "<title>Memory Promotion" in http.get(f"{url}/console").text
    return Caller(http, f"{url}/factory/memory", token)


def test_console_files_are_served_without_token_with_strict_csp(runtime, http):
    page = http.get(f"{runtime.url}/console/")
    module = http.get(f"{runtime.url}/console/screens/queue.js")

    policy = page.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and policy.endswith("connect-src 'self'") and "unsafe" not in policy
    assert module.headers["Content-Type"] == "text/javascript; charset=utf-8"
    assert http.get(module.url, headers={"If-None-Match": module.headers["ETag"]}).status_code == 304
    for path in ("%2E%2E/wiring.py", "%2E%2E/cli/sample_runs.json", "screens", "nothing.js"):
        assert http.get(f"{runtime.url}/console/{path}").status_code == 404


def test_console_command_prints_link_for_requested_tenant(runtime, http, data_dir):
    link = run_memprom("console", "--data-dir", data_dir, "--tenant", "acme", "--subject", "rita").stdout

    identity = assert_success(open_console_link(http, link).get("/me"))

    assert (identity["tenantId"], identity["subject"]) == ("acme", "rita")
    assert sorted(identity["permissions"]) == ["admin", "read", "review"]
    invalid_tenant_result = run_memprom("console", "--data-dir", data_dir, "--tenant", "no spaces")
    assert invalid_tenant_result.returncode == 1 and invalid_tenant_result.stderr.startswith(
        "Error: tenantId"
    )


@pytest.fixture
def terminal():
    primary_descriptor, secondary_descriptor = pty.openpty()
    yield secondary_descriptor
    os.close(primary_descriptor)
    os.close(secondary_descriptor)


def test_demo_opens_console_when_run_in_terminal(http, terminal, tmp_path):
    browser_script = tmp_path / "browser"
    argument_path = tmp_path / "opened"
    browser_script.write_text(f'#!/bin/sh\necho "$1" > {argument_path}\n')
    browser_script.chmod(0o755)
    environment = os.environ | {"BROWSER": str(browser_script), "TMPDIR": str(tmp_path)}

    with subprocess.Popen(
        [MEMPROM_EXECUTABLE, "demo"], stdin=terminal, stdout=terminal, env=environment
    ) as demo_process:
        try:
            browser_argument = wait_until(
                lambda: argument_path.exists() and argument_path.read_text(), timeout=120
            )
            redirect_path = Path.from_uri(browser_argument.strip())
            assert "token=" not in browser_argument and redirect_path.stat().st_mode & 0o077 == 0
            link = re.search('url=(.+)"', redirect_path.read_text())[1]
            assert assert_success(open_console_link(http, link).get("/queue"))["total"] == 6
        finally:
            demo_process.send_signal(signal.SIGINT)

    assert (demo_process.returncode, list(tmp_path.glob("memprom-demo-*"))) == (0, [])
