"""Seeds excerpts and a forget rule."""

from tests.support.api.tenant import Tenant, assert_success, make_user_message


def seed_data(tenant: Tenant, user: str, run_id: str) -> None:
    caller = tenant.make_user(user)
    caller.process_run(
        [make_user_message("The ferry leaves at noon."), make_user_message("The harbour gate is green.")],
        runId=run_id,
    )
    assert assert_success(caller.post("/forget", query="harbour gate", runId=run_id))["excerptIds"]
