"""LoCoMo's conversations, as memories to store and questions to ask."""

from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

from benchmarks.conversations.locomo import (
    ANSWERABLE_CATEGORIES,
    format_turn,
    list_session_keys,
    parse_session_time,
    parse_turn_ids,
    read_samples,
)

Corpus = Literal["turns", "observations"]


@dataclass(frozen=True)
class CorpusItem:
    key: str
    text: str
    speaker: str
    session_id: str
    occurred_at: datetime
    turn_ids: frozenset[str]


@dataclass(frozen=True)
class Question:
    user_id: str
    text: str
    evidence_turn_ids: frozenset[str]


@dataclass(frozen=True)
class Conversation:
    user_id: str
    items: dict[Corpus, list[CorpusItem]]
    questions: list[Question]


def load_conversations(data_directory: Path) -> list[Conversation]:
    return [_parse_conversation(sample) for sample in read_samples(data_directory)]


def group_by_session(items: list[CorpusItem]) -> list[list[CorpusItem]]:
    return [list(session) for _, session in groupby(items, lambda item: item.session_id)]


def _parse_conversation(sample: dict[str, Any]) -> Conversation:
    user_id = sample["sample_id"]
    sessions = sample["conversation"]
    turns: list[CorpusItem] = []
    observations: list[CorpusItem] = []
    for session_key in list_session_keys(sessions):
        timestamp = parse_session_time(sessions, session_key)
        for turn in sessions[session_key]:
            key = turn["dia_id"]
            text = f"{turn['speaker']}: {format_turn(turn)}"
            turns.append(
                CorpusItem(key, text, turn["speaker"], session_key, timestamp, _parse_turn_id_set(key))
            )
        for speaker, speaker_observations in sample["observation"][f"{session_key}_observation"].items():
            for text, citation in speaker_observations:
                key = f"O{len(observations)}"
                observations.append(
                    CorpusItem(key, text, speaker, session_key, timestamp, _parse_turn_id_set(citation))
                )
    questions = [
        Question(user_id, entry["question"], evidence)
        for entry in sample["qa"]
        if entry["category"] in ANSWERABLE_CATEGORIES and (evidence := _parse_turn_id_set(entry["evidence"]))
    ]
    return Conversation(user_id, {"turns": turns, "observations": observations}, questions)


def _parse_turn_id_set(citation: str | list[str]) -> frozenset[str]:
    return frozenset(parse_turn_ids(citation))
