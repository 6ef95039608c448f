"""Tests that docs/benchmarks.md matches the output of scripts/estimate_cost.py."""

import subprocess
import sys

from infra.tools import REPOSITORY_DIRECTORY


def test_documented_state_transitions_match_cost_estimate():
    command = [sys.executable, "-m", "scripts.estimate_cost"]

    output = subprocess.check_output(command, cwd=REPOSITORY_DIRECTORY, text=True, timeout=300)

    (row,) = (line for line in output.splitlines() if line.startswith("| State transitions"))
    page = (REPOSITORY_DIRECTORY / "docs/benchmarks.md").read_text("utf-8")
    assert row in page, "copy the tables of scripts.estimate_cost into docs/benchmarks.md"
