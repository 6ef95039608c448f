"""Orders the infrastructure tests, and provides the template synthesizer."""

import os

import pytest

from infra.tools import TOOLS_DIRECTORY
from tests.support.infra import port_calls

os.environ["JSII_NODE"] = str(TOOLS_DIRECTORY / "bin/node")


def pytest_collection_modifyitems(items):
    """Run test_role_coverage.py last, because it checks the port calls recorded during all other tests."""
    role_coverage_items = [item for item in items if item.path.name == "test_role_coverage.py"]
    if role_coverage_items:
        items[:] = [item for item in items if item not in role_coverage_items] + role_coverage_items
        port_calls.start_recording()


@pytest.fixture(scope="session")
def synthesizer(tmp_path_factory):
    from tests.support.infra.templates import Synthesizer

    return Synthesizer(tmp_path_factory)
