"""The time window of the review statistics (GET /figures)."""

from datetime import timedelta

from tests.support.api.tenant import assert_success, make_fact


def test_statistics_count_decisions_by_decision_time(tenant, clock):
    texts = [
        "Refunds take five days.",
        "Tax is due in May.",
        "The office closes at six.",
        "Builds run on ARM.",
    ]
    early_memory, approved_memory, rejected_memory, _ = tenant.service.post_observations(
        [*map(make_fact, texts)], projectId="billing"
    )
    assert_success(tenant.reviewer.promote_memory(early_memory))
    clock.offset = timedelta(days=10)
    assert_success(tenant.reviewer.promote_memory(approved_memory))
    assert_success(tenant.reviewer.apply_action("archive", rejected_memory))
    tenant.service.send_feedback("success", early_memory, projectId="billing")
    tenant.run_sweep(days=5)

    statistics = assert_success(tenant.reviewer.get("/figures", days=7))

    assert statistics["funnel"] == {"offered": 0, "passed": 0, "stored": 0, "promoted": 1, "useful": 1}
    assert statistics["rejections"] == {"rejected": 1, "review_timeout": 1}
    assert assert_success(tenant.reviewer.get("/figures", days=30))["funnel"]["promoted"] == 2
    assert (
        assert_success(tenant.make_caller("review", project_ids=["other"]).get("/figures"))["rejections"]
        == {}
    )
