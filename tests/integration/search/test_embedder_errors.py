"""Tests writes and searches when a hosted embedder rejects a request or returns an invalid vector."""

from unittest.mock import patch

import pytest

from memory_promotion.adapters.models.openai import OpenAiEmbedder
from memory_promotion.adapters.models.titan import TitanEmbedder
from tests.support.api.tenant import assert_success, make_fact, make_user_message, wait_until
from tests.support.models.servers import (
    API_KEY,
    TITAN_MODEL_ID,
    UNAVAILABLE,
    VALIDATION_FAILED,
    run_model_server,
)

pytestmark = pytest.mark.one_adapter

OUTAGES = [VALIDATION_FAILED, UNAVAILABLE, lambda call: [[1.0] * 3] * len(call.data)]


@pytest.fixture(scope="module")
def server():
    with run_model_server() as server:
        yield server


def create_embedder(server, provider):
    if provider == "titan":
        return TitanEmbedder(server.create_bedrock_client(), TITAN_MODEL_ID, 256)
    return OpenAiEmbedder(server.openai_url, "all-minilm", 384, API_KEY)


@pytest.mark.parametrize("provider", ["titan", "openai"])
def test_write_error_names_embedder_and_search_falls_back_to_keywords(tenant, ports, server, provider):
    ada = tenant.make_user("ada")
    ada.post_observation(make_fact("Is allergic to peanuts."))
    embedder = create_embedder(server, provider)
    request = {"runId": "notes", "observations": [make_fact("Lives in Oslo.")]}

    with patch.object(ports.embedder, "embed", embedder.embed):
        for outage in OUTAGES:
            server.outage = outage
            for response in (ada.post("/observations", **request), ada.post("/forget", query="Oslo")):
                assert response.status_code == 503
                assert f"The embedder {embedder.name}" in response.json()["detail"]
                assert "Oslo" not in response.text
            assert ada.search_texts("peanuts") == ["Is allergic to peanuts."]
            context = assert_success(ada.post("/context", query="peanuts"))
            assert context["degraded"]
            assert "peanuts" in context["recalled"]

    assert assert_success(ada.post("/observations", **request))["results"][0]["outcome"] == "provisional"


def test_run_completes_after_embedder_recovers(tenant, ports, server):
    ada = tenant.make_user("ada")
    server.reset_state()
    server.outage = VALIDATION_FAILED
    with patch.object(ports.embedder, "embed", create_embedder(server, "openai").embed):
        assert_success(
            ada.post("/runs", runId="chat", messages=[make_user_message("Remember that I am vegan.")])
        )
        wait_until(lambda: server.calls)

    assert ada.wait_for_run("chat")["status"] == "completed"
    assert ada.search_texts("vegan") == ["I am vegan."]
