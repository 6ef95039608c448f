"""The sections of a prompt, and the response of `POST /context`."""

from enum import StrEnum
from typing import NamedTuple
from uuid import UUID

from pydantic import Field

from memory_promotion.domain.fields import Record

MAX_TOKEN_BUDGET = 200_000


class Section(StrEnum):
    """The sections of a prompt, in order."""

    SYSTEM = "system"
    POLICIES = "policies"
    PREFERENCES = "preferences"
    PROFILE = "profile"
    FACTS = "facts"
    PROCEDURES = "procedures"
    EPISODES = "episodes"
    EXCERPTS = "excerpts"
    OBSERVATIONS = "observations"
    SUMMARY = "summary"
    RECENT_TURNS = "recentTurns"
    QUERY = "query"


# Shares of the tokens that remain after the prefix and the query. The conversation gets the remainder, and
# any tokens that these sections do not use.
MEMORY_SHARES = {
    Section.FACTS: 0.2,
    Section.PROCEDURES: 0.1,
    Section.EPISODES: 0.15,
    Section.OBSERVATIONS: 0.15,
}


class SectionUse(Record):
    tokens: int
    items: int
    omitted: int = Field(description="The number of items that were omitted for lack of tokens or words.")


class Context(Record):
    prefix: str = Field(description="System prompt, policies and preferences. It changes only when they do.")
    suffix: str = Field(description="Memories, the earlier conversation and the query.")
    recalled: str = Field(description="Memories and excerpts, for a framework that keeps the conversation.")
    tokens: int = Field(description="A conservative estimate for the prefix and the suffix together.")
    memory_ids: list[UUID]
    excerpt_ids: list[UUID] = Field(default_factory=list)
    sections: dict[Section, SectionUse] = Field(description="The sections that contain or omit any item.")
    degraded: bool = Field(description="The embedder was unavailable, so only keywords were matched.")
    scores: list[float] | None = Field(None, description="With `explain`: one for each of `memoryIds`.")


class PromptOptions(NamedTuple):
    query: str
    system: str | None
    token_budget: int
    profile_words: int
    excerpt_words: int
    explain: bool
