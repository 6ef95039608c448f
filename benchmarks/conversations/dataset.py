"""The types that the data set loaders return."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from benchmarks.conversations.metrics import Evidence


class MissingDataError(Exception):
    """A data set is absent from the data directory. The message says where to download it."""


@dataclass(frozen=True)
class Turn:
    role: Literal["user", "assistant"]
    text: str
    speaker: str | None = None

    @property
    def labelled_text(self) -> str:
        """The text prefixed with its speaker, for a system that stores plain strings."""
        return f"{self.speaker}: {self.text}" if self.speaker else self.text


@dataclass(frozen=True)
class Session:
    user_id: str
    run_id: str
    turns: tuple[Turn, ...]
    occurred_at: datetime | None = None


@dataclass(frozen=True)
class Question:
    user_id: str
    text: str
    evidence: tuple[Evidence, ...]


@dataclass(frozen=True)
class Dataset:
    name: str
    sessions: tuple[Session, ...]
    questions: tuple[Question, ...]
    # Whether the items of a context's `prefix` are scored too, before those of `recalled`.
    is_prefix_scored: bool = False

    @property
    def user_ids(self) -> list[str]:
        return list(dict.fromkeys(session.user_id for session in self.sessions))

    def get_sessions(self, user_id: str) -> list[Session]:
        return [session for session in self.sessions if session.user_id == user_id]

    def limit_users(self, user_count: int) -> Dataset:
        """Return the sessions and questions of the first `user_count` users."""
        user_ids = set(self.user_ids[:user_count])
        return replace(
            self,
            sessions=tuple(session for session in self.sessions if session.user_id in user_ids),
            questions=tuple(question for question in self.questions if question.user_id in user_ids),
        )
