"""Tests that logical ids are stable, since CloudFormation replaces a resource whose logical id changes."""

import pytest

from memory_promotion.cdk.deployment import Topology
from tests.support.public_names import read_pinned_names


@pytest.mark.parametrize("topology", [topology.value for topology in Topology])
def test_pinned_logical_ids_and_outputs_still_exist(synthesizer, topology):
    templates = synthesizer(topology)

    names = {*templates.data_resources, *templates.service_resources, *templates.outputs}

    assert sorted(read_pinned_names(f"logical_ids/{topology}") - names) == []
