"""PrefEval (Zhao et al., CC BY-NC 4.0): conversations that mention a preference, and requests that need it.

The conversations are model-written, and curated by the data set's authors. They have no times or names.
"""

import json
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

from benchmarks.conversations.dataset import Dataset, MissingDataError, Question, Session, Turn
from benchmarks.conversations.metrics import Evidence, extract_tokens

DATASET_NAME = "PrefEval"
SOURCE_URL = "https://github.com/amazon-science/PrefEval"
TOPICS = (
    "education_learning_styles",
    "entertain_games",
    "entertain_shows",
    "lifestyle_beauty",
    "lifestyle_fit",
    "pet_ownership",
    "shop_fashion",
    "shop_motors",
    "travel_activities",
    "travel_restaurant",
)
USER_COUNT = 10
SESSIONS_PER_TOPIC = 3
MIN_KEY_TOKEN_COUNT = 3
MIN_KEY_SHARE = Fraction(3, 4)


def load_prefeval(data_directory: Path) -> Dataset:
    """Load PrefEval as `USER_COUNT` users, each with `SESSIONS_PER_TOPIC` entries of every topic as runs."""
    entries_by_topic = {topic: _read_entries(data_directory, topic) for topic in TOPICS}
    sessions: list[Session] = []
    questions: list[Question] = []
    for user_index in range(USER_COUNT):
        user_id = f"prefeval-{user_index}"
        first_index = user_index * SESSIONS_PER_TOPIC
        for topic, entries in entries_by_topic.items():
            for index in range(first_index, first_index + SESSIONS_PER_TOPIC):
                entry = entries[index]
                turns = _parse_turns(entry)
                sessions.append(Session(user_id, f"{user_id}-{topic}-{index}", turns))
                user_texts = [turn.text for turn in turns if turn.role == "user"]
                if evidence := build_evidence(entry["preference"], user_texts):
                    questions.append(Question(user_id, entry["question"], evidence))
    return Dataset(DATASET_NAME, tuple(sessions), tuple(questions), is_prefix_scored=True)


def build_evidence(preference: str, user_texts: Iterable[str]) -> tuple[Evidence, ...]:
    """Return evidence from the most tokens that `preference` shares with any one of `user_texts`.

    Return no evidence if they share fewer than `MIN_KEY_TOKEN_COUNT`.
    """
    preference_tokens = extract_tokens(preference)
    key_tokens = max((preference_tokens & extract_tokens(text) for text in user_texts), key=len)
    return (Evidence(key_tokens, MIN_KEY_SHARE),) if len(key_tokens) >= MIN_KEY_TOKEN_COUNT else ()


def _read_entries(data_directory: Path, topic: str) -> list[dict[str, Any]]:
    path = data_directory / "prefeval" / f"{topic}.json"
    if not path.is_file():
        raise MissingDataError(
            f"{path} is missing. Copy {path.name} there from the persona-driven implicit preferences of "
            f"{SOURCE_URL} (CC BY-NC 4.0)."
        )
    entries: list[dict[str, Any]] = json.loads(path.read_text("utf-8"))
    return entries


def _parse_turns(entry: dict[str, Any]) -> tuple[Turn, ...]:
    return tuple(
        turn
        for exchange in entry["conversation"].values()
        for turn in (Turn("user", exchange["user"]), Turn("assistant", exchange["assistant"]))
        if turn.text
    )
