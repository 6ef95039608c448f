"""Separates the messages of a Strands turn from those that Strands or a plugin adds to the conversation."""

from strands.hooks import AfterInvocationEvent, BeforeInvocationEvent, BeforeModelCallEvent, MessageAddedEvent
from strands.memory import ExtractionTriggerContext, InvocationTrigger
from strands.types.content import Message

from memory_promotion.integrations.privacy_state import compute_pending_coverage
from memory_promotion.integrations.transcript import extract_user_text, find_turn_start

_EXCLUSION_KEY = "memory_promotion_skips"


class TurnTrigger(InvocationTrigger):
    """Marks messages to exclude: history passed with the prompt, and user messages that Strands generates.

    An evaluator's feedback and the record of a direct tool call have the user role. If submitted, they could
    supersede the user's earlier statements without a review.
    """

    def __init__(self) -> None:
        self._invocation_context: object = None
        # Collects the messages from the start of an invocation to its first model call. Otherwise None.
        self._prompt_messages: list[Message] | None = None
        # The "off the record" `Coverage` at the end of a restored or passed history. None until the first
        # turn.
        self.history_coverage: int | None = None

    def attach(self, context: ExtractionTriggerContext) -> None:
        super().attach(context)
        context.agent.add_hook(self._start_prompt_capture, BeforeInvocationEvent)
        context.agent.add_hook(self._handle_added_message, MessageAddedEvent)
        context.agent.add_hook(self._finish_prompt_capture, BeforeModelCallEvent)
        context.agent.add_hook(self._finish_prompt_capture, AfterInvocationEvent)

    def _start_prompt_capture(self, event: BeforeInvocationEvent) -> None:
        # A hook that resumes the agent fires this event again within the same invocation.
        if event.invocation_context is not self._invocation_context:
            self._invocation_context = event.invocation_context
            self._prompt_messages = []

    def _handle_added_message(self, event: MessageAddedEvent) -> None:
        if self._prompt_messages is not None:
            self._prompt_messages.append(event.message)
        elif extract_user_text(event.message) and not _has_tool_result(event.message):
            _mark_excluded(event.message)

    def _finish_prompt_capture(self, event: BeforeModelCallEvent | AfterInvocationEvent) -> None:
        prompt_messages = self._prompt_messages or []
        self._prompt_messages = None
        if self.history_coverage is None:
            texts = [extract_user_text(message) for message in event.agent.messages]
            history = texts[: find_turn_start([bool(text) for text in texts])]
            self.history_coverage = compute_pending_coverage(filter(None, history))
        for message in prompt_messages[
            : find_turn_start([bool(extract_user_text(message)) for message in prompt_messages])
        ]:
            _mark_excluded(message)


def exclude_marked_messages(messages: list[Message]) -> list[Message]:
    return [
        message for message in messages if _EXCLUSION_KEY not in message.get("metadata", {}).get("custom", {})
    ]


def _has_tool_result(message: Message) -> bool:
    """Return whether `message` has a tool result. Strands adds no text to such a message; only users do."""
    return any("toolResult" in block for block in message["content"])


def _mark_excluded(message: Message) -> None:
    """Mark `message` in its metadata, which Strands passes to a store but not to a model."""
    message.setdefault("metadata", {}).setdefault("custom", {})[_EXCLUSION_KEY] = True
