"""Tests that an erasure and a restore compute the same summary of a memory's retained contributions."""

import json
from dataclasses import replace
from itertools import combinations

import pytest

from memory_promotion.domain.privacy.erasure import RetainedContributions
from memory_promotion.domain.review.decisions import confirm_memory, set_pinned_flag
from memory_promotion.domain.transfer.erased_contributions import compute_retained_contributions
from memory_promotion.schemas.transfer import BackupRequest
from memory_promotion.services.transfer.export import export_backup_page
from tests.support.gate_harness import approve_memory, make_access

EPISODE = {"scope": "Project", "memory_class": "Episodic"}
SERVICE_EPISODE = EPISODE | {"from_service": True, "actor": "backend"}

# Each case lists the fields of several statements of the same text, each from a separate run.
CONTRIBUTION_CASES = {
    "classes and confidences": [{"memory_class": "Temporary"}, {"memory_class": None}, {"confidence": 0.9}],
    "confirmed by a run": [{}, {"user_confirmed": True}, {}],
    "confirmed by a request": [{"actions": [confirm_memory]}, {}],
    "approved": [{"actions": [approve_memory]}, {}],
    "pinned by runs": [{"pinned": True}, {}, {"pinned": True}],
    "pinned by a request": [
        {"actions": [lambda memory, changes: set_pinned_flag(memory, True, changes)]},
        {},
    ],
    "service acting for users": [EPISODE, SERVICE_EPISODE, SERVICE_EPISODE | {"user_id": "bob"}],
    "two services": [SERVICE_EPISODE, SERVICE_EPISODE | {"actor": "worker"}, EPISODE],
    "service without user": [SERVICE_EPISODE, SERVICE_EPISODE | {"actor": "worker", "user_id": None}],
}


def add_contribution(harness, month, actor="ada", user_id="ada", **fields):
    access = replace(make_access(harness.tenant_id, f"run-{month}", user_id), actor=actor)
    harness.add_memory(access=access, month=month, **fields)
    return access.run_id


def get_comparable_fields(retained):
    """Return the fields of `retained` in the form that SQL and Python must agree on.

    Omit `replacement_sighting`, which a restore selects separately. Deduplicate the classes, as SQL does.
    """
    return retained.model_dump(exclude={"replacement_sighting"}) | {
        "classes": list(dict.fromkeys(retained.classes)),
        "erased_classes": set(retained.erased_classes),
    }


@pytest.mark.parametrize("statements", CONTRIBUTION_CASES.values(), ids=CONTRIBUTION_CASES)
def test_summaries_are_equal_for_every_subset_of_erased_runs(harness, statements):
    run_ids = [add_contribution(harness, month, **fields) for month, fields in enumerate(statements, start=1)]
    [saved_memory] = export_backup_page(harness.ports, harness.principal, BackupRequest()).items

    for erased_count in range(1, len(run_ids)):
        for erased_run_ids in combinations(run_ids, erased_count):
            summary = harness.query_value(
                "SELECT memory.summarize_retained_contributions(%s, m) FROM memory.memories m",
                json.dumps({"kind": "run", "targets": erased_run_ids}),
            )
            expected = compute_retained_contributions(saved_memory, set(run_ids) - set(erased_run_ids))

            actual = RetainedContributions.model_validate(summary)
            assert get_comparable_fields(actual) == get_comparable_fields(expected), erased_run_ids
