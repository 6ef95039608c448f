"""The local runtime's per-tenant concurrency limits."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import pytest

from memory_promotion.local.functions import MAX_INVOCATIONS_PER_TENANT
from memory_promotion.local.gateway import MAX_REQUESTS_PER_TENANT
from tests.support.api.tenant import assert_success, make_user_message, wait_until

BLOCKED_REQUEST_COUNT = 20


@pytest.mark.one_adapter
def test_calls_waiting_for_the_embedder_do_not_block_another_tenant(tenant, other_tenant, ports):
    embed = ports.embedder.embed
    release_event = threading.Event()
    blocked_calls = []

    def embed_slowly(texts):
        if any("slow" in text for text in texts):
            blocked_calls.append(texts)
            release_event.wait(120)
        return embed(texts)

    run_ids = [f"run-{index}" for index in range(MAX_INVOCATIONS_PER_TENANT + 1)]
    with (
        patch.object(ports.embedder, "embed", embed_slowly),
        ThreadPoolExecutor(BLOCKED_REQUEST_COUNT) as pool,
    ):
        try:
            for run_id in run_ids:
                assert_success(
                    tenant.service.post(
                        "/runs", runId=run_id, userId=run_id, messages=[make_user_message("My car is slow.")]
                    )
                )
            searches = [
                pool.submit(tenant.service.search_memories, "slow") for _ in range(BLOCKED_REQUEST_COUNT)
            ]
            wait_until(lambda: len(blocked_calls) >= MAX_REQUESTS_PER_TENANT + MAX_INVOCATIONS_PER_TENANT)

            run = other_tenant.service.process_run([make_user_message("I live in Rome.")], userId="ben")

            assert run["status"] == "completed"
            assert not any(search.done() for search in searches)
        finally:
            release_event.set()
        assert [search.result() for search in searches] == [[]] * BLOCKED_REQUEST_COUNT
    assert {tenant.service.wait_for_run(run_id)["status"] for run_id in run_ids} == {"completed"}
