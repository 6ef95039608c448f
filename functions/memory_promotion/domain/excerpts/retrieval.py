"""Ranked excerpts, and the excerpts that each ranked item must be served with."""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple
from uuid import UUID

from memory_promotion.domain.context_markup import INJECTION_WARNING, render_element
from memory_promotion.domain.excerpts.models import Excerpt, ExcerptHit
from memory_promotion.domain.fields import Record
from memory_promotion.text.sentences import count_words
from memory_promotion.text.token_count import estimate_token_count


class ProfileTier(IntEnum):
    PINNED = 0
    CONSTRAINT = 1
    BY_RELEVANCE = 2


class RankedItem(Record):
    item_id: UUID
    score: float
    # Set if `score` ranks the item for the profile, and not for the other sections.
    profile_tier: ProfileTier | None = None


class ItemLinks(Record):
    item_id: UUID
    context_ids: list[UUID | None]
    correction_ids: list[UUID]


class RetrievedExcerpt(Excerpt):
    # Orders excerpts that have the same `occurred_at`.
    sequence: int
    context_ids: list[UUID]
    is_framed: bool
    has_instruction_flag: bool
    # A chronological rank, starting at 1. Set only on an excerpt and its correction that have the same date,
    # to show which came first.
    order: int | None = None

    @cached_property
    def line(self) -> str:
        # A name alone would not tell a model whether the user or the assistant spoke.
        return render_element(
            "excerpt",
            self.text,
            speaker=self.speaker or self.role,
            role=self.speaker and self.role,
            date=self.occurred_at.date(),
            order=self.order,
            outdated=self.outdated and "part of this was corrected later",
            caution=self.has_instruction_flag and INJECTION_WARNING,
        )

    @cached_property
    def token_count(self) -> int:
        return estimate_token_count(self.line)

    @cached_property
    def word_count(self) -> int:
        return count_words(self.text)


def get_chronological_key(excerpt: RetrievedExcerpt) -> tuple[float, int]:
    return excerpt.occurred_at.timestamp(), excerpt.sequence


class LinkedExcerpts(NamedTuple):
    """The excerpts that must be served with an item. Each list is in chronological order."""

    context: list[RetrievedExcerpt]
    corrections: list[RetrievedExcerpt]


@dataclass(frozen=True)
class RetrievedExcerpts:
    ranked_items: list[RankedItem] = field(default_factory=list)
    excerpts: dict[UUID, RetrievedExcerpt] = field(default_factory=dict)
    links: dict[UUID, ItemLinks] = field(default_factory=dict)

    def __post_init__(self) -> None:
        same_day_excerpts = {
            excerpt.excerpt_id: excerpt
            for links in self.links.values()
            if (item := self.excerpts.get(links.item_id))
            for correction in map(self.excerpts.get, links.correction_ids)
            if correction and correction.occurred_at.date() == item.occurred_at.date()
            for excerpt in (item, correction)
        }
        for order, excerpt in enumerate(sorted(same_day_excerpts.values(), key=get_chronological_key), 1):
            excerpt.order = order

    def get_servable_excerpt(self, excerpt_id: UUID | None) -> RetrievedExcerpt | None:
        """Return the excerpt with `excerpt_id`, or None if it was not loaded or its frame was withdrawn.

        Without its frame, role-play or forwarded text would read as a fact.
        """
        excerpt = self.excerpts.get(excerpt_id) if excerpt_id else None
        if excerpt and excerpt.is_framed and not self.excerpts.keys() >= set(excerpt.context_ids):
            return None
        return excerpt

    def get_linked_excerpts(self, item_id: UUID) -> LinkedExcerpts:
        links = self.links.get(item_id)
        if not links:
            return LinkedExcerpts([], [])
        context = filter(None, map(self.get_servable_excerpt, links.context_ids))
        corrections = filter(None, map(self.get_servable_excerpt, links.correction_ids))
        return LinkedExcerpts(
            sorted(context, key=get_chronological_key), sorted(corrections, key=get_chronological_key)
        )

    def build_hits(self) -> list[ExcerptHit]:
        return [
            ExcerptHit(
                **dict(_build_public_excerpt(excerpt)),
                score=item.score,
                context=[*map(_build_public_excerpt, linked_excerpts.context)],
                corrections=[*map(_build_public_excerpt, linked_excerpts.corrections)],
            )
            for item in self.ranked_items
            if (excerpt := self.get_servable_excerpt(item.item_id))
            for linked_excerpts in [self.get_linked_excerpts(item.item_id)]
        ]


def _build_public_excerpt(excerpt: RetrievedExcerpt) -> Excerpt:
    return Excerpt.model_construct(**{name: getattr(excerpt, name) for name in Excerpt.model_fields})
