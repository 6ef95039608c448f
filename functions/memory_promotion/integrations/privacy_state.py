"""Carries an "off the record" request from one run of a conversation to the next."""

from collections.abc import Iterable
from typing import Any

from memory_promotion.text.cues.privacy_markers import (
    ON_RECORD_PATTERN,
    Coverage,
    remove_private_blocks,
    split_off_record,
)

_MARKERS = {
    Coverage.ALL_FOLLOWING: "Let's go off the record.",
    Coverage.NEXT: "Can I say something off the record?",
}


def compute_pending_coverage(user_texts: Iterable[str], initial_coverage: int = 0) -> int:
    """Return the `Coverage` value that says which of the messages after `user_texts` are off the record.

    `initial_coverage` is the value before `user_texts`. Both are integers, so that a checkpoint can store
    them.
    """
    coverage = Coverage(initial_coverage)
    for text in map(remove_private_blocks, user_texts):
        if coverage and (resumption := ON_RECORD_PATTERN.search(text)):
            text = text[resumption.start() :]
        elif Coverage.ALL_FOLLOWING in coverage:
            continue
        coverage = split_off_record(text).coverage & ~Coverage.PREVIOUS
    return coverage.value


def build_marker_messages(coverage: int) -> list[dict[str, Any]]:
    """Return a user message whose "off the record" marker has `coverage`, or no message if it is 0.

    The message starts a run, and the service does not store it.
    """
    markers = [marker for flag, marker in _MARKERS.items() if flag in Coverage(coverage)]
    return [{"role": "user", "content": marker, "tool_calls": []} for marker in markers[:1]]
