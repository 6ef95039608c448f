"""Fixtures that the integration tests share."""

import pytest


@pytest.fixture(scope="module")
def simulation_resources(runtime):
    from tests.support.simulation import environment

    with environment.open_simulation_resources(runtime.logins) as resources:
        yield resources
