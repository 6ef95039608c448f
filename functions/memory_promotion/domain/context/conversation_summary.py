"""Fits a conversation into a token budget: recent turns in full, and one sentence per selected older turn."""

from collections.abc import Iterator
from typing import NamedTuple

from memory_promotion.domain.context_markup import render_element
from memory_promotion.domain.trace import Turn
from memory_promotion.text.sentences import split_sentences
from memory_promotion.text.terms import extract_terms
from memory_promotion.text.token_count import MAX_CHARACTERS_PER_TOKEN, estimate_token_count

_SUMMARY_SHARE = 0.25
# The summary considers the first turn, and this many turns before the recent ones.
_MAX_SUMMARIZED_TURNS = 200
# Only this many characters of a turn or a query are tokenized.
_MAX_SCANNED_LENGTH = 1_000
_MAX_SENTENCE_LENGTH = 240
_MAX_TOOL_TEXT_LENGTH = 2_000


class ConversationSummary(NamedTuple):
    summary_lines: list[str]
    recent_lines: list[str]
    omitted_count: int


def summarize_conversation(turns: list[Turn], query: str, token_budget: int) -> ConversationSummary:
    """Return the lines of the summary and of the recent turns, both oldest first."""
    newest_first = list(_render_recent_turns(turns, token_budget))
    if len(newest_first) < len(turns):
        max_recent_tokens = token_budget * (1 - _SUMMARY_SHARE)
        newest_first = [
            (line, token_total) for line, token_total in newest_first if token_total <= max_recent_tokens
        ]
    used_tokens = newest_first[-1][1] if newest_first else 0
    older_turns = turns[: len(turns) - len(newest_first)]
    summary_lines = _build_summary(older_turns, query, token_budget - used_tokens) if older_turns else []
    return ConversationSummary(
        summary_lines, [line for line, _ in reversed(newest_first)], len(older_turns) - len(summary_lines)
    )


def count_conversation_tokens(turns: list[Turn], max_tokens: int) -> int:
    """Return the token count of all `turns`, or `max_tokens` if they exceed it."""
    token_totals = [0, *(token_total for _, token_total in _render_recent_turns(turns, max_tokens))]
    return token_totals[-1] if len(token_totals) > len(turns) else max_tokens


def _render_recent_turns(turns: list[Turn], token_budget: int) -> Iterator[tuple[str, int]]:
    """Yield the line of each turn and the cumulative token count, newest first, up to `token_budget`."""
    used_tokens = 0
    for turn in reversed(turns):
        if turn.role != "tool" and len(turn.text) > token_budget * MAX_CHARACTERS_PER_TOKEN:
            return
        if (used_tokens := used_tokens + estimate_token_count(line := _render_turn(turn))) > token_budget:
            return
        yield line, used_tokens


def _build_summary(older_turns: list[Turn], query: str, token_budget: int) -> list[str]:
    """Return one sentence for each of the `older_turns` that is selected within `token_budget`.

    The summary is extractive, so it needs no model call and cannot invent content.
    """
    query_terms = set(extract_terms(query[:_MAX_SCANNED_LENGTH]))
    prioritized_lines = []
    for index, turn in enumerate(older_turns):
        if (
            turn.role != "tool"
            and turn.text
            and (index == 0 or index >= len(older_turns) - _MAX_SUMMARIZED_TURNS)
        ):
            shared_term_count, sentence = _select_sentence(turn.text, query_terms)
            priority = (shared_term_count, turn.role == "user", index == 0, index)
            prioritized_lines.append((priority, index, render_element("turn", sentence, role=turn.role)))
    selected_lines = {}
    for _, index, line in sorted(prioritized_lines, reverse=True):
        if (token_count := estimate_token_count(line)) <= token_budget:
            selected_lines[index] = line
            token_budget -= token_count
    return [selected_lines[index] for index in sorted(selected_lines)]


def _select_sentence(text: str, query_terms: set[str]) -> tuple[int, str]:
    """Return the number of terms shared with the query, and the sentence that shares the most.

    A tie goes to the sentence with more terms, counting up to 8.
    """
    sentence_terms = (
        (set(extract_terms(sentence)), sentence)
        for sentence in split_sentences(text[:_MAX_SCANNED_LENGTH]) or [""]
    )
    terms, sentence = max(sentence_terms, key=lambda pair: (len(pair[0] & query_terms), min(len(pair[0]), 8)))
    return len(terms & query_terms), _truncate_text(sentence, _MAX_SENTENCE_LENGTH)


def _render_turn(turn: Turn) -> str:
    calls = [
        f"Called {call.name}({_truncate_text(call.arguments, _MAX_TOOL_TEXT_LENGTH)})" for call in turn.calls
    ]
    text = _truncate_text(turn.text, _MAX_TOOL_TEXT_LENGTH) if turn.role == "tool" else turn.text
    return render_element("turn", "\n".join([text, *calls]), role=turn.role, failed=turn.is_error and "yes")


def _truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"
