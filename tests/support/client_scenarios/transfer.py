"""Client scenario for backups and restores."""

from tests.support.api.tenant import make_user_message


def run_client_scenario(create_client, tenant):
    admin = create_client(tenant.make_caller("admin review"))
    agent = create_client(tenant.service)

    memory = agent.remember("Grace sails on Sundays", user_id="grace")
    [saved_memory] = admin.backup(user_id="grace")
    [result] = admin.restore([saved_memory])
    assert (saved_memory.text, result.outcome, result.memory_id) == (
        "Grace sails on Sundays",
        "present",
        memory.memory_id,
    )

    tenant.service.process_run([make_user_message("The regatta starts at noon.")], userId="grace")
    [excerpt] = admin.backup_excerpts(user_id="grace")
    [result] = admin.restore(excerpts=[excerpt])
    assert (excerpt.text, result.outcome) == ("The regatta starts at noon.", "present")
