"""Applies a request to forget to a chat that is sent again after the request."""

from collections.abc import Iterable

from memory_promotion.domain.excerpts.forget_requests import apply_forget_rules
from memory_promotion.domain.excerpts.forget_rules import ForgetRule
from memory_promotion.domain.fields import Record
from memory_promotion.domain.trace import Trace, Turn, has_turn_prefix


class PrefixRule(Record):
    """A rule, with the size and digest of the run's last trace that was received before it."""

    rule: ForgetRule
    turn_count: int
    turns_digest: str


def apply_prefix_rules(turns: list[Turn], prefix_rules: Iterable[PrefixRule], trace: Trace) -> list[Turn]:
    """Return `turns` with each of `prefix_rules` applied to the messages that preceded its request.

    Those messages are the first `turn_count` turns of `trace`. A rule is skipped unless their digest is its
    `turns_digest`.
    """
    for prefix_rule in prefix_rules:
        prefix = trace.turns[: prefix_rule.turn_count]
        if prefix and has_turn_prefix(trace.turns, prefix_rule.turn_count, prefix_rule.turns_digest):
            earlier_turns = [turn for turn in turns if turn.message <= prefix[-1].message]
            later_turns = turns[len(earlier_turns) :]
            turns = apply_forget_rules(earlier_turns, [prefix_rule.rule], trace.run_id) + later_turns
    return turns
