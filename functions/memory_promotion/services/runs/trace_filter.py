"""Removes private and erased text from a trace before it is stored. Both depend on the trace's run."""

from memory_promotion.domain.excerpts.off_record import PublicConversation, filter_private_turns
from memory_promotion.domain.identity import Access
from memory_promotion.domain.promotion.erased_text import remove_erased_text
from memory_promotion.domain.promotion.run_claim import Run
from memory_promotion.domain.trace import Turn
from memory_promotion.repositories.privacy.private_turns import PrivateTurnRepository
from memory_promotion.services.ports import Ports


def filter_conversation(turns: list[Turn], run_id: str, loaded_run: Run | None) -> PublicConversation:
    """Remove private and erased text from `turns`.

    `loaded_run` is None in the first call, before the run's row has been read. Only a run with a stored
    filter needs a second call.
    """
    was_off_record = bool(loaded_run and loaded_run.is_off_record)
    private_turns = loaded_run.private_turns if loaded_run else None
    conversation = filter_private_turns(turns, run_id, was_off_record, private_turns)
    return PublicConversation(remove_erased_text(conversation.turns, loaded_run), conversation.private_turns)


def is_refiltering_needed(run: Run, loaded_run: Run | None) -> bool:
    """Return whether `run` has a filter that `filter_conversation` did not apply for `loaded_run`."""
    if not loaded_run:
        return bool(run.is_off_record or run.erasure_filter or run.private_turns)
    return (
        run.is_off_record > loaded_run.is_off_record
        or run.erasure_filter != loaded_run.erasure_filter
        or run.private_turns != loaded_run.private_turns
    )


def store_private_turns(ports: Ports, access: Access, run: Run, conversation: PublicConversation) -> bool:
    """Store the private turns of `conversation` if they changed. Return False if `run` is stale."""
    if conversation.private_turns == run.private_turns:
        return True
    return PrivateTurnRepository(ports.database, access).store_private_turns(run, conversation.private_turns)
