"""The largest input that the API accepts, with 1,024-dimension vectors, fits the Data API's limits."""

import json
import random
from unittest.mock import patch
from uuid import uuid4

import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from memory_promotion.adapters.postgres.migrations import migrate_database
from memory_promotion.domain.fields import MAX_BATCH_SIZE, MAX_METADATA_BYTES, MAX_PAGE_SIZE, MAX_TEXT_BYTES
from tests.support.api.tenant import assert_success, make_fact, make_user_message
from tests.support.databases import create_empty_database, open_database

pytestmark = pytest.mark.one_adapter

DIMENSIONS = 1_024
ALPHABETS = {
    # Chinese text produces the most search terms.
    "chinese": [*map(chr, range(0x4E00, 0x9FA6))],
    "emoji": [*map(chr, range(0x1F600, 0x1F650))],
    # Escaped twice, since a JSON parameter is a string inside the Data API's JSON request.
    "quotes": '"\\',
}


@pytest.fixture(scope="module")
def titan_database(runtime):
    admin_conninfo = create_empty_database(runtime.logins.admin)
    with open_database("psycopg", admin_conninfo) as database:
        migrate_database(database, "titan", DIMENSIONS)
    with open_database(
        "data_api", make_conninfo(runtime.logins.app, dbname=conninfo_to_dict(admin_conninfo)["dbname"])
    ) as database:
        yield database


@pytest.fixture
def ada(tenant, ports, titan_database, truncated_embedding):
    # Negative values serialize longest, since each sign adds a byte.
    vector = [-(DIMENSIONS**-0.5)] * DIMENSIONS
    with (
        patch.object(ports.database, "execute_query", titan_database.execute_query),
        patch.multiple(
            ports.embedder, name="titan", dimensions=DIMENSIONS, embed=lambda texts: [vector] * len(texts)
        ),
    ):
        yield tenant.make_user("ada")


def make_largest_facts(alphabet, count=MAX_BATCH_SIZE):
    rng = random.Random(0)

    def make_text(size):
        return "".join(rng.choices(ALPHABETS[alphabet], k=size)).encode()[:size].decode(errors="ignore")

    metadata_size = (MAX_METADATA_BYTES - len('{"n": ""}')) // (2 if alphabet == "quotes" else 1)
    return [
        make_fact(make_text(MAX_TEXT_BYTES), metadata={"n": make_text(metadata_size)}) for _ in range(count)
    ]


def post_unescaped_observations(caller, observations):
    body = json.dumps({"runId": str(uuid4()), "observations": observations}, ensure_ascii=False)
    return assert_success(caller.post_content("/observations", body.encode()))["results"]


# `test_largest_batch_accepts_supersedes_on_every_observation` stores the largest batch of emoji.
@pytest.mark.parametrize("alphabet", ["chinese", "quotes"])
def test_largest_batch_is_stored_and_reconfirmed(ada, alphabet):
    batch = make_largest_facts(alphabet)

    assert {result["outcome"] for result in post_unescaped_observations(ada, batch)} == {"provisional"}
    assert {result["outcome"] for result in post_unescaped_observations(ada, batch)} == {"reconfirmed"}


@pytest.mark.parametrize("alphabet", ["emoji", "quotes"])
def test_largest_page_is_returned_complete(ada, alphabet):
    batch = make_largest_facts(alphabet, MAX_PAGE_SIZE)
    for half_batch in (batch[::2], batch[1::2]):
        post_unescaped_observations(ada, half_batch)

    for page in (
        ada.list_memories(limit=MAX_PAGE_SIZE),
        ada.search_memories(batch[0]["text"], limit=MAX_PAGE_SIZE),
    ):
        assert {item["text"] for item in page} == {fact["text"] for fact in batch}


def test_largest_batch_accepts_supersedes_on_every_observation(ada):
    batch = make_largest_facts("emoji")
    memory_ids = [result["memoryId"] for result in post_unescaped_observations(ada, batch)]

    superseding_facts = [
        fact | {"supersedes": superseded_id}
        for fact, superseded_id in zip(batch, reversed(memory_ids), strict=True)
    ]

    assert len(post_unescaped_observations(ada, superseding_facts)) == MAX_BATCH_SIZE


def test_accepted_metadata_keeps_memory_list_readable(ada):
    response = ada.post(
        "/observations", runId="run", observations=[make_fact("Likes tea", metadata={"n": [1e308] * 490})]
    )

    assert len(ada.list_memories()) == response.is_success


def test_run_accepts_1000_used_memory_ids(ada):
    run_result = ada.process_run(
        [make_user_message("Remember that I am vegan.")], usedMemoryIds=[str(uuid4()) for _ in range(1_000)]
    )

    assert (run_result["status"], len(run_result["results"])) == ("completed", 1)
