"""Converts a trace to a model's input: numbered entries with one speaker each, without system messages."""

from collections.abc import Iterator
from typing import Literal, NotRequired, TypedDict

from memory_promotion.domain.trace import Trace

Speaker = Literal["user", "other", "assistant", "tool_call", "tool_result"]

# A part fits in MAX_CHUNK_BYTES even if every character is escaped to six bytes.
MAX_PART_LENGTH = 6_000
# Parts overlap, so that a sentence on a boundary is complete in one of them.
PART_OVERLAP_LENGTH = 300
MAX_TOOL_NAME_LENGTH = 256


class TranscriptEntry(TypedDict):
    message: int
    role: Speaker
    text: str
    tool: NotRequired[str]
    failed: NotRequired[bool]
    date: NotRequired[str]
    part: NotRequired[str]


def build_transcript(trace: Trace) -> Iterator[TranscriptEntry]:
    tool_names: dict[str | None, str] = {}
    for turn in trace.turns:
        if turn.role == "system":
            continue
        if turn.role == "tool":
            result = TranscriptEntry(message=turn.message, role="tool_result", text=turn.text)
            if turn.call_id and turn.call_id in tool_names:
                result["tool"] = tool_names[turn.call_id]
            if turn.is_error or turn.is_success:
                result["failed"] = turn.is_error
            yield result
        elif turn.text.strip():
            entry = TranscriptEntry(
                message=turn.message, role="other" if turn.by_other else turn.role, text=turn.text
            )
            if turn.occurred_at:
                entry["date"] = f"{turn.occurred_at:%Y-%m-%d, %A}"
            yield entry
        for call in turn.calls:
            name = call.name[:MAX_TOOL_NAME_LENGTH]
            tool_names[call.call_id] = name
            yield TranscriptEntry(message=turn.message, role="tool_call", tool=name, text=call.arguments)


def split_entry(entry: TranscriptEntry) -> Iterator[TranscriptEntry]:
    text = entry["text"]
    if len(text) <= MAX_PART_LENGTH:
        yield entry
        return
    start_offsets = range(0, len(text) - PART_OVERLAP_LENGTH, MAX_PART_LENGTH - PART_OVERLAP_LENGTH)
    for part_number, start in enumerate(start_offsets, 1):
        yield {
            **entry,
            "text": text[start : start + MAX_PART_LENGTH],
            "part": f"{part_number} of {len(start_offsets)}",
        }
