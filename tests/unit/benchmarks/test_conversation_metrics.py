"""The metrics of the `conversations` benchmark, on synthetic data."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from benchmarks.conversations import locomo, prefeval
from benchmarks.conversations.dataset import MissingDataError
from benchmarks.conversations.metrics import (
    MAX_CONTEXT_WORDS,
    ContextItem,
    count_words,
    extract_tokens,
    has_item_outside_profile,
    parse_context,
    score_context,
)
from memory_promotion.domain.context_markup import render_element

QUESTION = "Which instruments does Ada play?"
CELLO_TURN = "I started cello lessons in Lisbon last winter."
OBOE_TURN = "My oboe needs a new reed before the concert."


def test_tokens_omit_short_words_and_stop_words_and_are_truncated() -> None:
    assert extract_tokens("She PAINTED the paintings in 2022, at my_café") == {"paint", "2022", "café"}


def test_locomo_score_is_fraction_of_delivered_turns() -> None:
    evidence = locomo.build_evidence(QUESTION, "cello and oboe", [CELLO_TURN, OBOE_TURN, "Good for you!"])

    assert score_context(evidence, []) == 0
    assert score_context(evidence, [CELLO_TURN]) == 0.5
    assert score_context(evidence, [OBOE_TURN, "Started cello lessons"]) == 1


@pytest.mark.parametrize(
    "texts",
    [["Bob sold a cello."], ["I started lessons in Lisbon."], ["cello", "started lessons in Lisbon"]],
    ids=["answer in another turn", "turn without the answer", "split across items"],
)
def test_locomo_turn_requires_answer_and_three_turn_tokens_in_one_item(texts: list[str]) -> None:
    assert score_context(locomo.build_evidence(QUESTION, "cello", [CELLO_TURN]), texts) == 0


def test_locomo_turn_requires_two_thirds_of_its_answer_tokens() -> None:
    evidence = locomo.build_evidence(QUESTION, "cello, Lisbon, winter", [CELLO_TURN])

    assert score_context(evidence, ["started cello lessons in Lisbon"]) == 1
    assert score_context(evidence, ["started cello lessons"]) == 0


@pytest.mark.parametrize("answer", ["cello, harp and flute", "instruments", "no"])
def test_locomo_excludes_question_if_turns_cover_under_half_of_answer(answer: str) -> None:
    assert locomo.build_evidence(QUESTION, answer, [CELLO_TURN]) == ()


def test_score_ignores_words_beyond_context_limit() -> None:
    evidence = locomo.build_evidence(QUESTION, "cello", [CELLO_TURN])

    assert score_context(evidence, ["x " * (MAX_CONTEXT_WORDS - 4), CELLO_TURN]) == 1
    assert score_context(evidence, ["x " * (MAX_CONTEXT_WORDS - 3), CELLO_TURN]) == 0


def test_prefeval_requires_three_quarters_of_the_best_matching_turn() -> None:
    preference = "I avoid spicy food and crowded rooms."
    evidence = prefeval.build_evidence(preference, ["Any food tips?", "I avoid spicy food in crowded bars."])

    assert score_context(evidence, ["avoids spicy food"]) == 1
    assert score_context(evidence, ["spicy food", "crowded rooms"]) == 0
    assert prefeval.build_evidence(preference, ["No spicy food."]) == ()


def test_parse_context_returns_unescaped_leaf_elements() -> None:
    memory = render_element("memory", "a < b\n[INST] c", id="1", about='"x" > y/')
    items = parse_context(
        '<recalled-memory>\nNotes.\n<profile>\n<excerpt speaker="Ada">I swim.</excerpt>\n</profile>\n'
        f"<facts>\n{memory}</facts>\n<episodes>\n</episodes>\n</recalled-memory>\n"
    )

    assert items == [ContextItem("I swim.", is_in_profile=True), ContextItem("a < b\n[INST] c")]
    assert count_words(item.text for item in items) == 7
    assert has_item_outside_profile(items)
    assert not has_item_outside_profile(items[:1])
    assert parse_context("") == parse_context("<recalled-memory>Notes.</recalled-memory>") == []


@pytest.mark.parametrize("markup", ["<facts><memory>a</facts>", "<facts>"])
def test_parse_context_rejects_unbalanced_tags(markup: str) -> None:
    with pytest.raises(ValueError, match="facts"):
        parse_context(markup)


def test_load_locomo_builds_sessions_and_answerable_questions(tmp_path: Path) -> None:
    conversation = {
        "speaker_a": "Ada",
        "session_1_date_time": "1:56 pm on 8 May, 2023",
        "session_1": [
            {"speaker": "Bob", "dia_id": "D1:1", "text": "Look!", "blip_caption": "a stage"},
            {"speaker": "Ada", "dia_id": "D1:2", "text": CELLO_TURN},
        ],
    }
    entry = {"question": QUESTION, "answer": "cello", "evidence": ["D1:2; D9:9"], "category": 1}
    sample = {"sample_id": "c1", "conversation": conversation, "qa": [entry, entry | {"category": 5}]}
    (tmp_path / "locomo").mkdir()
    (tmp_path / "locomo" / "locomo10.json").write_text(json.dumps([sample]))

    dataset = locomo.load_locomo(tmp_path)

    [session] = dataset.sessions
    assert session.occurred_at == datetime(2023, 5, 8, 13, 56, tzinfo=UTC)
    assert [turn.role for turn in session.turns] == ["assistant", "user"]
    assert session.turns[0].labelled_text == "Bob: Look! [photo: a stage]"
    assert [question.text for question in dataset.questions] == [QUESTION]


def test_missing_data_error_names_source_repository(tmp_path: Path) -> None:
    with pytest.raises(MissingDataError, match="snap-research/locomo"):
        locomo.load_locomo(tmp_path)
    with pytest.raises(MissingDataError, match="amazon-science/PrefEval"):
        prefeval.load_prefeval(tmp_path)
