"""Seeds feedback, a consent record and an erasure."""

from tests.support.api.tenant import assert_success, make_episode


def seed_data(tenant, user, run_id):
    caller = tenant.make_user(user)
    episode = caller.post_observation(make_episode("Booked a table"), runId=run_id)
    assert_success(caller.post("/feedback", runId=run_id, memoryIds=[episode["memoryId"]], outcome="success"))
    tenant.put_consent("cross-tenant-pattern")
    tenant.erase_data(runId=f"gone-{user}")
