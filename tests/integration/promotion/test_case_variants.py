"""Texts and subjects that differ only in a significant letter case or spelling."""

import pytest

from memory_promotion.domain.memory import compute_content_hash
from tests.support.api.conversations import get_prompt_text
from tests.support.api.tenant import assert_success, make_fact

TEXTS = ["Run the export with -V.", "Run the export with -v."]


@pytest.mark.parametrize("is_one_batch", [True, False])
def test_case_variants_are_separate_memories_and_each_is_reconfirmed(tenant, is_one_batch):
    ada = tenant.make_user("ada")
    observations = [make_fact(text) for text in TEXTS]
    results = (
        ada.post_observations(observations) if is_one_batch else list(map(ada.post_observation, observations))
    )

    restated_results = ada.post_observations(
        [make_fact("RUN the export with -v"), make_fact("run the export with -V")]
    )

    assert [result["outcome"] for result in results] == ["provisional"] * 2
    assert results[0]["contentHash"] == compute_content_hash(TEXTS[0])
    assert [result["memoryId"] for result in restated_results] == [
        result["memoryId"] for result in reversed(results)
    ]
    assert sorted(get_prompt_text(tenant, "How do I run the export?").splitlines()) == TEXTS
    assert tenant.check_integrity() == []


@pytest.mark.one_adapter
@pytest.mark.parametrize(
    ("first_text", "second_text"),
    [("The table is user.", "The table is users."), ("The cap is 5 MB", "The cap is 5 Mb")],
)
def test_spelling_variant_supersedes_single_valued_fact(tenant, first_text, second_text):
    ada = tenant.make_user("ada")

    for text in (first_text, second_text):
        ada.post_observation(make_fact(text, subject="service", predicate="setting", cardinality="one"))

    assert ada.search_texts(first_text) == [second_text]


@pytest.mark.one_adapter
def test_subjects_that_differ_in_case_have_separate_slots(tenant):
    ada = tenant.make_user("ada")

    for subject, text in [("/srv/Data", "Owned by Ann"), ("/srv/data", "Owned by Bo")]:
        ada.post_observation(make_fact(text, subject=subject, predicate="owner", cardinality="one"))

    assert sorted(ada.search_texts("owned")) == ["Owned by Ann", "Owned by Bo"]


@pytest.mark.one_adapter
def test_edit_of_letter_case_changes_content_hash(tenant):
    result = tenant.service.post_observation(make_fact("The cap is 5 Mb"), projectId="shop")

    memory = assert_success(tenant.reviewer.promote_memory(result, text="The cap is 5 MB"))

    assert memory["contentHash"] != result["contentHash"]
    assert (
        tenant.service.post_observation(make_fact("The cap is 5 MB"), projectId="shop")["memoryId"]
        == result["memoryId"]
    )
    assert tenant.check_integrity() == []
