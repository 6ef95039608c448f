"""LoCoMo (Maharana et al., CC BY-NC 4.0): one user for each conversation, one run for each session."""

import json
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path
from typing import Any

from benchmarks.conversations.dataset import Dataset, MissingDataError, Question, Session, Turn
from benchmarks.conversations.metrics import Evidence, extract_tokens

DATASET_NAME = "LoCoMo"
SOURCE_URL = "https://github.com/snap-research/locomo"
# Questions of category 5 have no answer in their conversation.
ANSWERABLE_CATEGORIES = (1, 2, 3, 4)
MIN_ANSWER_COVERAGE = Fraction(1, 2)
MIN_KEY_SHARE = Fraction(2, 3)
MIN_TURN_TOKEN_COUNT = 3


def load_locomo(data_directory: Path) -> Dataset:
    samples = read_samples(data_directory)
    return Dataset(
        DATASET_NAME,
        tuple(session for sample in samples for session in _parse_sessions(sample)),
        tuple(question for sample in samples for question in _parse_questions(sample)),
    )


def read_samples(data_directory: Path) -> list[dict[str, Any]]:
    path = data_directory / "locomo" / "locomo10.json"
    if not path.is_file():
        raise MissingDataError(
            f"{path} is missing. Copy data/locomo10.json there from {SOURCE_URL} (CC BY-NC 4.0)."
        )
    samples: list[dict[str, Any]] = json.loads(path.read_text("utf-8"))
    return samples


def build_evidence(question: str, answer_text: str, cited_texts: Sequence[str]) -> tuple[Evidence, ...]:
    """Return the cited turns that contain an answer token, or none if they cover under half of the answer."""
    answer_tokens = extract_tokens(answer_text) - extract_tokens(question)
    evidence = tuple(
        Evidence(answer_tokens & turn_tokens, MIN_KEY_SHARE, turn_tokens, MIN_TURN_TOKEN_COUNT)
        for turn_tokens in map(extract_tokens, cited_texts)
        if answer_tokens & turn_tokens
    )
    covered_tokens = {token for turn in evidence for token in turn.key_tokens}
    return evidence if len(covered_tokens) >= MIN_ANSWER_COVERAGE * len(answer_tokens) else ()


def list_session_keys(conversation: dict[str, Any]) -> list[str]:
    return [key for key in conversation if re.fullmatch(r"session_\d+", key)]


def parse_session_time(conversation: dict[str, Any], session_key: str) -> datetime:
    timestamp = conversation[f"{session_key}_date_time"]
    return datetime.strptime(timestamp, "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)


def parse_turn_ids(citation: str | list[str]) -> list[str]:
    """Return the distinct turn ids in `citation`. One string can have several ids, or a malformed id."""
    return list(dict.fromkeys(re.findall(r"D\d+:\d+", str(citation))))


def format_turn(turn: dict[str, Any]) -> str:
    caption = turn.get("blip_caption")
    return f"{turn['text']} [photo: {caption}]" if caption else str(turn["text"])


def _parse_sessions(sample: dict[str, Any]) -> Iterator[Session]:
    user_id = sample["sample_id"]
    conversation = sample["conversation"]
    for key in list_session_keys(conversation):
        turns = tuple(
            Turn(
                "user" if turn["speaker"] == conversation["speaker_a"] else "assistant",
                format_turn(turn),
                turn["speaker"],
            )
            for turn in conversation[key]
        )
        yield Session(user_id, f"{user_id}-{key}", turns, parse_session_time(conversation, key))


def _parse_questions(sample: dict[str, Any]) -> Iterator[Question]:
    conversation = sample["conversation"]
    texts_by_id = {
        turn["dia_id"]: format_turn(turn)
        for key in list_session_keys(conversation)
        for turn in conversation[key]
    }
    for entry in sample["qa"]:
        if entry["category"] not in ANSWERABLE_CATEGORIES:
            continue
        turn_ids = parse_turn_ids(entry["evidence"])
        cited_texts = [texts_by_id[turn_id] for turn_id in turn_ids if turn_id in texts_by_id]
        if evidence := build_evidence(entry["question"], str(entry["answer"]), cited_texts):
            yield Question(sample["sample_id"], entry["question"], evidence)
