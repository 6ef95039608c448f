"""Client scenario for retrying a failed run."""

from memory_promotion.domain.errors import ModelFault
from tests.support.api.tenant import make_user_message
from tests.support.faults import inject_failure


def run_client_scenario(create_client, tenant):
    agent = create_client(tenant.make_user("ada"))
    with inject_failure(tenant.runtime.service.ports.model, "extract", ModelFault("It was not JSON.")):
        agent.submit_run([make_user_message("Remember that I am vegan.")], run_id="chat")
        failure = agent.run("chat", wait=30).failure
    assert (failure.reason, "retry" in failure.remedy) == ("model_error", True)

    agent.retry_run("chat")
    assert agent.run("chat", wait=30).status == "completed"
