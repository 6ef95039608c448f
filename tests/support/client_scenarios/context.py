"""Client scenario for policies, preferences and contexts."""

from tests.support.api.tenant import make_user_message


def run_client_scenario(create_client, tenant):
    admin = create_client(tenant.make_caller("admin"))
    bob = create_client(tenant.make_user("bob"))
    policy = admin.put_policy("freeze", "No deploys on Fridays.")
    preference = bob.put_preference("tone", "Brief.")
    memory = bob.remember("Deploys go to eu-north-1")

    context = bob.context(
        "Where do deploys go?", system="Help.", recent_turns=[make_user_message("Hello")], token_budget=900
    )

    assert context.memory_ids == [memory.memory_id]
    assert list(context.sections) == [
        "system",
        "policies",
        "preferences",
        "observations",
        "recentTurns",
        "query",
    ]
    assert [*bob.policies(), bob.policy("freeze"), admin.delete_policy("freeze")] == [policy] * 3
    assert [*bob.preferences(), bob.preference("tone"), bob.delete_preference("tone")] == [preference] * 3
