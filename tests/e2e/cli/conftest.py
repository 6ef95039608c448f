"""Fixtures that run `memprom` in the test process, as either of two tenants."""

import pytest

from tests.support.commands import CommandRunner


@pytest.fixture
def memprom(data_dir, tenant):
    return CommandRunner(data_dir, tenant)


@pytest.fixture
def other_memprom(data_dir, other_tenant):
    yield CommandRunner(data_dir, other_tenant)
    for memory in other_tenant.reviewer.list_memories(state="InReview"):
        other_tenant.reviewer.apply_action("archive", memory)
