"""Tests `POST /search`: ranking, score explanations, filters, limits and degraded mode."""

from unittest.mock import patch

import pytest

from memory_promotion.domain.errors import ModelFault, Unavailable
from tests.support.api.tenant import assert_success, make_episode, make_fact
from tests.support.faults import inject_failure

MEMORY_TEXTS = [
    "The user is allergic to peanuts.",
    "Package v8.4 works with the billing service.",
    "Package v8.5 works with the billing service.",
    "The fix was merged in PR-892.",
    "The fix was merged in PR-893.",
    "数据库每周日凌晨备份",
    "会议改到星期五",
    "データベースは毎週日曜日にバックアップされます",
    "会議は金曜日に変更されました",
    "ฐานข้อมูลจะถูกสำรองทุกวันอาทิตย์",
    "การประชุมเลื่อนไปเป็นวันศุกร์",
    "Zoë trinkt Kaffee in Malmö.",
]


@pytest.fixture
def ada(tenant):
    ada = tenant.make_user("ada")
    ada.post_observations([make_fact(text) for text in MEMORY_TEXTS])
    return ada


EXPECTED_INDEX_BY_KEYWORD = {
    "v8.4": 1,
    "v8.5": 2,
    "PR-892": 3,
    "PR-893": 4,
    "备份": 5,
    "バックアップ": 7,
    "金曜日": 8,
    "สำรอง": 9,
    "ประชุม": 10,
    "malmo": 11,
}


def test_search_matches_semantically_and_by_keyword(ada):
    expected_indexes = EXPECTED_INDEX_BY_KEYWORD | {"Which foods are unsafe?": 0}

    assert {
        query: MEMORY_TEXTS.index(ada.search_texts(query)[0]) for query in expected_indexes
    } == expected_indexes


@pytest.mark.one_adapter
@pytest.mark.parametrize("error", [Unavailable("It is down."), ModelFault("It talks nonsense.")])
def test_embedder_outage_falls_back_to_keywords_and_sets_degraded(ada, ports, error):
    with inject_failure(ports.embedder, "embed", error):
        assert {
            query: MEMORY_TEXTS.index(ada.search_texts(query)[0]) for query in EXPECTED_INDEX_BY_KEYWORD
        } == EXPECTED_INDEX_BY_KEYWORD
        assert assert_success(ada.post("/search", query="Which foods are unsafe?")) == {
            "items": [],
            "excerpts": [],
            "degraded": True,
        }
        assert ada.search_memories("peanuts", explain=True)[0]["explanation"]["similarity"] is None
    assert assert_success(ada.post("/search", query="peanuts"))["degraded"] is False


def test_explanation_components_reproduce_score(tenant):
    ada = tenant.make_user("ada")
    ada.post_observations(
        [
            make_episode(
                "Where did you put the spare key?", subject="Grace", occurredAt="2024-03-05T10:00:00Z"
            ),
            make_episode("Under the blue pot.", subject="Alan", occurredAt="2024-09-05T10:00:00Z"),
        ]
    )
    query = "What did Grace ask about the key in March 2024?"

    question_hit, answer_hit = ada.search_memories(query, explain=True)

    for hit in (question_hit, answer_hit):
        explanation = hit["explanation"]
        strength = explanation["withNeighbours"] * explanation["lift"]
        assert hit["score"] == pytest.approx(strength / (strength + 0.15))
    question_explanation = question_hit["explanation"]
    answer_explanation = answer_hit["explanation"]
    similarity = (question_explanation["similarity"] - question_explanation["baseline"]) / (
        1 - question_explanation["baseline"]
    )
    assert question_explanation["match"] == pytest.approx(
        (0.8 * similarity + question_explanation["keywords"]) / 2
    )
    assert question_explanation["lift"] == pytest.approx(question_explanation["weight"] * 1.3 * 3, rel=0.01)
    assert (question_explanation["subjectNamed"], question_explanation["inPeriod"]) == (True, True)
    assert answer_explanation["subjectNamed"] is False
    assert answer_explanation["inPeriod"] is False
    assert answer_explanation["keywords"] == 0
    assert (
        answer_explanation["withNeighbours"] > question_explanation["match"] / 2 > answer_explanation["match"]
    )
    unexplained_hit = ada.search_memories(query)[0]
    assert unexplained_hit["score"] == pytest.approx(question_hit["score"])
    assert unexplained_hit["explanation"] is None


METADATA_BY_TEXT = {
    "7": {"size": 7},
    "30": {"size": 30, "tags": ["red", "blue"]},
    "200": {"size": 200, 'odd "key" $.*': 'a" || true || "\\😀'},
    "n/a": {"size": "n/a", "open": True},
    "none": {},
}


def test_filter_compares_only_values_of_same_type(tenant):
    ada = tenant.make_user("ada")
    ada.post_observations(
        [make_episode(text, metadata=metadata) for text, metadata in METADATA_BY_TEXT.items()]
    )
    cases = [
        ({"size": {"$gt": 25}}, "30 200"),
        ({"size": {"$gte": 30, "$lt": 200}}, "30"),
        ({"size": {"$lte": 7.5}}, "7"),
        ({"size": {"$gt": -1e-7}}, "7 30 200"),
        ({"size": {"$gt": "a"}}, "n/a"),
        ({"size": 30}, "30"),
        ({"size": {"$eq": "30"}}, ""),
        ({"size": {"$ne": 30}}, "7 200 n/a none"),
        ({"size": {"$in": [7, "n/a", None]}}, "7 n/a"),
        ({"tags": "red"}, "30"),
        ({"open": True, "size": "n/a"}, "n/a"),
        ({"open": True, "size": 7}, ""),
        (METADATA_BY_TEXT["200"], "200"),
        ({}, "7 30 200 n/a none"),
    ]

    for condition, expected_texts in cases:
        assert set(ada.search_texts("a parcel", filter=condition)) == set(expected_texts.split()), condition


@pytest.mark.one_adapter
def test_filter_applies_before_limit(tenant):
    ada = tenant.make_user("ada")
    ada.post_observations([make_episode(f"Shipped parcel {index}") for index in range(60)])
    ada.post_observation(make_episode("Watered the plants", metadata={"home": True}))

    assert ada.search_texts("shipped parcel", limit=1, filter={"home": True}) == ["Watered the plants"]


@pytest.mark.one_adapter
def test_invalid_filter_is_rejected_with_field_name(tenant):
    for condition in (
        {"size": {"$near": 25}},
        {"$or": [{"size": 1}]},
        {"size": {}},
        {"size": [1, 2]},
        {"size": {"$in": []}},
        {"size": {"$in": 3}},
        {"size": {"$eq": {"deep": 1}}},
        {"size": "\x00"},
        {"size": float("inf")},
        "size > 25",
    ):
        response = tenant.make_user("ada").post("/search", query="a parcel", filter=condition)

        assert (response.status_code, response.json()["errors"][0]["field"]) == (422, "filter"), condition


@pytest.mark.one_adapter
def test_filter_of_maximum_size_is_accepted(tenant):
    ada = tenant.make_user("ada")
    ada.post_observation(make_episode("A parcel", metadata={"size": 1}))

    assert ada.search_texts("parcel", filter={"size": {"$in": [0] * 1_300 + [1]}}) == ["A parcel"]


def test_scores_descend_and_min_score_excludes_unrelated_memories(ada):
    scores = [hit["score"] for hit in ada.search_memories("peanut allergy")]

    assert scores == sorted(scores, reverse=True)
    assert ada.search_texts("peanut allergy", minScore=0.3) == MEMORY_TEXTS[:1]
    assert ada.search_texts("a recipe for soup", minScore=0.3) == []


def test_limit_and_classes_restrict_results(ada):
    ada.post_observation(make_episode("Ordered peanuts by mistake."))

    assert len(ada.search_memories("peanuts", limit=2)) == 2
    assert ada.search_texts("peanuts", classes=["Episodic"]) == ["Ordered peanuts by mistake."]


def test_page_of_maximum_length_texts_is_complete(tenant, truncated_embedding):
    texts = {f"{index} " + "語" * 2_660 for index in range(60)}
    tenant.make_user("ada").post_observations([make_fact(text) for text in texts])

    assert set(tenant.make_user("ada").search_texts("語", limit=100)) == texts
    assert {memory["text"] for memory in tenant.reviewer.list_memories(limit=100)} == texts


@pytest.mark.parametrize("batch_size", [1, 100])
def test_database_call_count_is_independent_of_batch_size(tenant, ports, batch_size):
    with patch.object(ports.database, "execute_query", wraps=ports.database.execute_query) as execute_query:
        tenant.service.post_observations(
            [make_episode(f"Closed ticket {index}") for index in range(batch_size)], userId="ada"
        )
        tenant.service.search_memories("ticket", userId="ada", limit=batch_size)

    routines = [
        call.args[0].split("memory.")[1].split("(")[0]
        for call in execute_query.mock_calls
        if tenant.id in str(call)
    ]
    assert routines == [
        "load_candidate_records",
        "commit_changes",
        "acknowledge_deliveries",
        "search_memories",
    ]
