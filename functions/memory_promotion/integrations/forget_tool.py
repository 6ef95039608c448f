"""The name, descriptions and result text of the `forget_memories` tool, shared by all integrations."""

from memory_promotion.domain.excerpts.models import Withdrawn

# The service reads a call with this name and a `query` argument in a trace as a request to forget.
FORGET_TOOL_NAME = "forget_memories"
FORGET_TOOL_DESCRIPTION = (
    "Stop recalling the user's memories and conversation excerpts that match a statement or a topic. "
    "Call it only when the user asks you to forget something. It cannot be undone by another tool."
)
FORGET_QUERY_DESCRIPTION = (
    'What to forget, in the language and the words that the user stated it in: "I have diabetes", '
    'or a topic such as "my address".'
)


def describe_withdrawal(withdrawn: Withdrawn) -> str:
    if not (withdrawn.memory_ids or withdrawn.excerpt_ids):
        return "Nothing stored matches this query, so nothing was withdrawn."
    return (
        f"Withdrawn. Memories: {len(withdrawn.memory_ids)}. "
        f"Conversation excerpts: {len(withdrawn.excerpt_ids)}. Do not use or repeat them."
    )
