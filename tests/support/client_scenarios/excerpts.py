"""Client scenario for excerpts, forgetting and pinning."""

from tests.support.api.tenant import make_user_message

STATEMENT = "The sourdough starter is called Herbert."
QUERY = "What is the name of the sourdough starter?"


def run_client_scenario(create_client, tenant):
    agent = create_client(tenant.service)
    admin = create_client(tenant.make_caller("admin"))

    run = agent.submit_run([make_user_message(STATEMENT)], user_id="cleo")
    assert agent.run(run.run_id, user_id="cleo", wait=30).status == "completed"
    [hit] = agent.search(QUERY, user_id="cleo").excerpts
    assert (hit.text, hit.role) == (STATEMENT, "user")
    assert agent.context(QUERY, user_id="cleo").excerpt_ids == [hit.excerpt_id]
    assert agent.context(QUERY, user_id="cleo", excerpt_words=0).excerpt_ids == []
    assert agent.forget_memories("the sourdough starter", user_id="cleo").excerpt_ids == [hit.excerpt_id]
    assert agent.search(QUERY, user_id="cleo").excerpts == []

    memory_id = agent.remember("Boards by the ramp", user_id="cleo", pinned=True).memory_id
    assert [memory.memory_id for memory in agent.memories(user_id="cleo", pinned=True)] == [memory_id]
    assert "profile" in agent.context(QUERY, user_id="cleo").sections
    assert "profile" not in agent.context(QUERY, user_id="cleo", profile_words=0).sections
    assert not agent.pin(memory_id, False, user_id="cleo").pinned
    assert list(agent.memories(user_id="cleo", pinned=True)) == []
    assert agent.pin(memory_id, user_id="cleo").pinned

    settings = admin.put_settings(excerpts=False, confirmed_days=400)
    assert (settings.excerpts, settings.confirmed_days) == (False, 400)
    settings = admin.put_settings(excerpts=None, confirmed_days=None)
    assert (settings.excerpts, settings.confirmed_days) == (True, 1_095)
