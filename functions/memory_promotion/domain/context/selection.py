"""Selects the memories and excerpts of a prompt.

An item is served only together with its linked excerpts: its context and its later corrections.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple
from uuid import UUID

from memory_promotion.domain.context.items import RecalledMemory, count_section_tokens
from memory_promotion.domain.context.sections import MEMORY_SHARES, Section
from memory_promotion.domain.excerpts.retrieval import (
    ProfileTier,
    RetrievedExcerpt,
    RetrievedExcerpts,
    get_chronological_key,
)

type ContextItem = RecalledMemory | RetrievedExcerpt

# The share of the profile's words, and of the remaining tokens, for entries that are ranked by relevance.
_PROFILE_SHARE = 0.6
# An excerpt is irrelevant if its score is below this fraction of the highest excerpt score.
_MIN_RELATIVE_SCORE = 0.25
# The maximum share of `max_tokens` that is reserved for excerpts when memories exceed their sections' shares.
_EXCERPT_TOKEN_SHARE = 0.25


class SelectionLimits(NamedTuple):
    # The tokens that remain after the prefix and the query. MEMORY_SHARES are fractions of this value.
    available_tokens: int
    # The part of `available_tokens` that is not reserved for the conversation.
    max_tokens: int
    max_profile_words: int
    # The word limit for the profile and the excerpts together.
    max_excerpt_words: int


class Selection(NamedTuple):
    items: dict[Section, list[ContextItem]]
    omitted_counts: Counter[Section]
    # The token count of `items`, including the tags of their sections.
    token_count: int


class _ScoredItem[ItemType: ContextItem](NamedTuple):
    profile_tier: ProfileTier | None
    score: float
    item: ItemType


def select_items(
    memories: list[RecalledMemory], retrieved: RetrievedExcerpts, limits: SelectionLimits
) -> Selection:
    """Fill the profile, the memory sections and the excerpts, in that order. `memories` is in rank order."""
    profile_memories = [memory for memory in memories if memory.profile_tier is not None]
    section_memories = [memory for memory in memories if memory.profile_tier is None]
    excerpts = _list_ranked_excerpts(retrieved)
    selector = _Selector(retrieved, profile_memories)

    profile_items: list[_ScoredItem[ContextItem]] = [
        *(_ScoredItem[ContextItem](memory.profile_tier, memory.score, memory) for memory in profile_memories),
        *(
            _ScoredItem[ContextItem](*scored_item)
            for scored_item in excerpts
            if scored_item.profile_tier is not None
        ),
    ]
    priority_items = _fill_profile(selector, profile_items, limits)

    scored_excerpts = [scored_item for scored_item in excerpts if scored_item.profile_tier is None]
    min_score = _MIN_RELATIVE_SCORE * max((scored_item.score for scored_item in scored_excerpts), default=0)
    relevant_excerpts = [
        scored_item.item for scored_item in scored_excerpts if scored_item.score >= min_score
    ]
    profile_ids = {memory.memory_id for memory in profile_memories}
    if excerpts and not relevant_excerpts:
        # The query is unrelated to every excerpt, so a profile memory would match only by a coincidental
        # term.
        section_memories = [memory for memory in section_memories if memory.memory_id not in profile_ids]
    if section_memories:
        reserved_tokens = min(
            sum(excerpt.token_count for excerpt in relevant_excerpts if not selector.has_item(excerpt)),
            int(limits.max_tokens * _EXCERPT_TOKEN_SHARE),
        )
        _fill_memory_sections(selector, section_memories, limits, reserved_tokens, profile_ids)
    for excerpt in relevant_excerpts:
        selector.add_item(excerpt, Section.EXCERPTS, limits.max_tokens, limits.max_excerpt_words)

    return Selection(
        selector.items,
        Counter(memory.section for memory in section_memories if not selector.has_item(memory))
        + Counter(Section.PROFILE for item in priority_items if not selector.has_item(item))
        + Counter(Section.EXCERPTS for excerpt in relevant_excerpts if not selector.has_item(excerpt)),
        selector.token_count,
    )


def _fill_profile(
    selector: _Selector, scored_items: list[_ScoredItem[ContextItem]], limits: SelectionLimits
) -> list[ContextItem]:
    """Fill the profile, and return all pinned items and constraints, including those that did not fit."""
    scored_items.sort(key=lambda scored_item: (scored_item.profile_tier, -scored_item.score))
    priority_items = [item for tier, _, item in scored_items if tier is not ProfileTier.BY_RELEVANCE]
    for item in priority_items:
        selector.add_item(item, Section.PROFILE, limits.max_tokens, limits.max_profile_words)
    max_words = min(
        limits.max_profile_words, selector.word_count + int(limits.max_profile_words * _PROFILE_SHARE)
    )
    max_tokens = selector.token_count + int((limits.max_tokens - selector.token_count) * _PROFILE_SHARE)
    for scored_item in scored_items[len(priority_items) :]:
        selector.add_item(scored_item.item, Section.PROFILE, max_tokens, max_words)
    return priority_items


def _fill_memory_sections(
    selector: _Selector,
    memories: list[RecalledMemory],
    limits: SelectionLimits,
    reserved_tokens: int,
    profile_ids: set[UUID],
) -> None:
    """Fill each section up to its share, by rank. Then add further memories, leaving `reserved_tokens`.

    A memory in `profile_ids` is both about the user and relevant, so it may also use `reserved_tokens`.
    """
    for memory in memories:
        max_section_tokens = int(limits.available_tokens * MEMORY_SHARES[memory.section])
        selector.add_item(memory, memory.section, limits.max_tokens, max_section_tokens=max_section_tokens)
    for memory in memories:
        withheld_tokens = 0 if memory.memory_id in profile_ids else reserved_tokens
        selector.add_item(memory, memory.section, limits.max_tokens - withheld_tokens)
    ranks = {memory.memory_id: rank for rank, memory in enumerate(memories)}
    for section in MEMORY_SHARES:
        selector.items[section].sort(key=lambda item: ranks[_get_item_id(item)])


def _list_ranked_excerpts(
    retrieved: RetrievedExcerpts,
) -> list[_ScoredItem[RetrievedExcerpt]]:
    """Return the excerpts by descending score. A repeated statement is replaced by its latest occurrence."""
    ranked_pairs = [
        (item, excerpt)
        for item in retrieved.ranked_items
        if (excerpt := retrieved.get_servable_excerpt(item.item_id))
    ]
    chronological_excerpts = sorted((excerpt for _, excerpt in ranked_pairs), key=get_chronological_key)
    latest_by_content = {
        _get_deduplication_key(excerpt, retrieved): excerpt for excerpt in chronological_excerpts
    }
    ranked_pairs.sort(key=lambda pair: -pair[0].score)
    return [
        _ScoredItem(
            item.profile_tier, item.score, latest_by_content[_get_deduplication_key(excerpt, retrieved)]
        )
        for item, excerpt in ranked_pairs
    ]


def _get_deduplication_key(excerpt: RetrievedExcerpt, retrieved: RetrievedExcerpts) -> tuple[str | None, ...]:
    """Return a deduplication key. It includes the context, since a short answer depends on its question."""
    context = filter(None, map(retrieved.excerpts.get, excerpt.context_ids))
    return excerpt.role, excerpt.speaker, excerpt.text, *(linked_excerpt.text for linked_excerpt in context)


def _get_item_id(item: ContextItem) -> UUID:
    return item.memory_id if isinstance(item, RecalledMemory) else item.excerpt_id


def _get_statement_key(item: ContextItem) -> tuple[str, object]:
    return item.text.casefold().rstrip(".!"), item.occurred_at.date()


class _Selector:
    def __init__(self, retrieved: RetrievedExcerpts, profile_memories: list[RecalledMemory]) -> None:
        self.token_count = 0
        # The number of words in the profile and the excerpts. Other sections are not counted.
        self.word_count = 0
        self._retrieved = retrieved
        self._profile_memories = {_get_statement_key(memory): memory for memory in profile_memories}
        self.items: dict[Section, list[ContextItem]] = defaultdict(list)
        self._section_tokens: Counter[Section] = Counter()
        self._selected_ids: set[UUID] = set()
        # The statement keys of the selected memories. `has_item` uses them to skip an excerpt that repeats
        # one of these memories.
        self._memory_keys: set[tuple[str, object]] = set()

    def has_item(self, item: ContextItem) -> bool:
        if _get_item_id(item) in self._selected_ids:
            return True
        return (
            not isinstance(item, RecalledMemory)
            and item.role == "user"
            and _get_statement_key(item) in self._memory_keys
        )

    def add_item(
        self,
        item: ContextItem,
        section: Section,
        max_tokens: int,
        max_words: int | None = None,
        max_section_tokens: int | None = None,
    ) -> None:
        """Add `item` and its linked excerpts if the totals then stay within the limits."""
        group = [member for member in self._build_group(item, section) if not self.has_item(member)]
        # Linked excerpts go in the excerpts section, unless `item` is in the profile.
        section_members = [
            (section if member is item or section is Section.PROFILE else Section.EXCERPTS, member)
            for member in group
        ]
        word_count = sum(
            member.word_count
            for member_section, member in section_members
            if member_section not in MEMORY_SHARES
        )
        if max_words is not None and self.word_count + word_count > max_words:
            return
        token_counts = Counter(
            {
                member_section: count_section_tokens(member_section)
                for member_section, _ in section_members
                if not self.items[member_section]
            }
        )
        for member_section, member in section_members:
            token_counts[member_section] += member.token_count
        is_over_section_limit = (
            max_section_tokens is not None
            and self._section_tokens[section] + token_counts[section] > max_section_tokens
        )
        if is_over_section_limit or self.token_count + token_counts.total() > max_tokens:
            return
        self.token_count += token_counts.total()
        self.word_count += word_count
        self._section_tokens += token_counts
        for member_section, member in section_members:
            self.items[member_section].append(member)
            self._selected_ids.add(_get_item_id(member))
            if isinstance(member, RecalledMemory):
                self._memory_keys.add(_get_statement_key(member))

    def _build_group(self, item: ContextItem, section: Section) -> Iterable[ContextItem]:
        """Return `item` and its linked excerpts in prompt order, each statement once."""
        context, corrections = self._retrieved.get_linked_excerpts(_get_item_id(item))
        if isinstance(item, RecalledMemory):
            key = _get_statement_key(item)
            group: list[ContextItem] = [
                item,
                *(
                    linked_excerpt
                    for linked_excerpt in context + corrections
                    if _get_statement_key(linked_excerpt) != key
                ),
            ]
        else:
            group = [*sorted([*context, item, *corrections], key=get_chronological_key)]
        if section is Section.PROFILE:
            # A memory replaces an excerpt with the same text, because a run renews a memory by its id.
            group = [
                self._profile_memories.get(_get_statement_key(member), member)
                if isinstance(member, RetrievedExcerpt) and member.role == "user"
                else member
                for member in group
            ]
        return {_get_item_id(member): member for member in group}.values()
