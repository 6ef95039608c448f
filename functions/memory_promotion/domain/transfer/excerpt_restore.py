"""Decides which saved excerpts are restored, and converts their ids to those of the target tenant."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from memory_promotion.domain.excerpts.chunking import ExcerptDraft, derive_excerpt_id, derive_namespace
from memory_promotion.domain.excerpts.forget_rules import ForgetRule, get_term_keys
from memory_promotion.domain.excerpts.reconstruction import recover_statement_kind
from memory_promotion.domain.promotion.erased_text import has_erased_text
from memory_promotion.domain.promotion.run_claim import Run
from memory_promotion.domain.settings import TenantSettings
from memory_promotion.domain.transfer.export_records import RestoreErrorReason, SavedExcerpt
from memory_promotion.domain.transfer.restore import derive_memory_id, has_run_owner_conflict
from memory_promotion.text.content_flags import has_instruction_flag


@dataclass(frozen=True)
class RestoreTarget:
    """The data of the target tenant that the excerpts of a restore request depend on."""

    tenant_id: str
    settings: TenantSettings
    # By run id, without the runs that have been erased or closed.
    runs: dict[str, Run]
    # The memory ids in the file that already exist in this tenant.
    existing_memory_ids: set[UUID]

    def find_error_reason(self, saved_excerpt: SavedExcerpt, now: datetime) -> RestoreErrorReason | None:
        """Return why `saved_excerpt` cannot be restored, or None if it can."""
        run = self.runs.get(saved_excerpt.run.run_id)
        if not run or has_erased_text(f"{saved_excerpt.question or ''}\n\n{saved_excerpt.text}", run):
            return "erased"
        if has_run_owner_conflict(saved_excerpt.run, run):
            return "run_taken"
        settings = self.settings.get_project_settings(run.project_id)
        if not settings.excerpts:
            return "excerpts_disabled"
        # The sweep also deletes the rows of withdrawn excerpts, so an expired one may have been withdrawn.
        if saved_excerpt.renewed_at <= now - timedelta(days=settings.trace_days):
            return "expired"
        if saved_excerpt.role == "assistant" and has_instruction_flag(saved_excerpt.text):
            return "instruction"
        return None

    def get_excerpt_id(self, saved_excerpt: SavedExcerpt, content_key: UUID) -> UUID:
        """Return this tenant's id for `content_key` in the run and agent of `saved_excerpt`."""
        namespace = derive_namespace(self.runs[saved_excerpt.run.run_id].run_key, saved_excerpt.agent_id)
        return derive_excerpt_id(namespace, content_key)

    def remap_outdated_by_ids(self, saved_excerpt: SavedExcerpt) -> dict[UUID, datetime]:
        """Return `outdated_by` with this tenant's memory ids, so reactivating a memory removes its entry."""
        return {
            memory_id
            if memory_id in self.existing_memory_ids
            else derive_memory_id(self.tenant_id, memory_id): valid_to
            for memory_id, valid_to in saved_excerpt.outdated_by.items()
        }

    def build_draft(self, saved_excerpt: SavedExcerpt) -> ExcerptDraft:
        question = saved_excerpt.question or ""
        statement = saved_excerpt.statement or ""
        return ExcerptDraft(
            excerpt_id=self.get_excerpt_id(saved_excerpt, saved_excerpt.content_key),
            content_key=saved_excerpt.content_key,
            role=saved_excerpt.role,
            speaker=saved_excerpt.speaker,
            text=saved_excerpt.text,
            message_index=saved_excerpt.message_index,
            turn_index=saved_excerpt.message_index,
            # A placeholder. Only `standing_weight` is computed from `turn_word_count`, and the export
            # contains that weight.
            turn_word_count=1,
            turn_digest=saved_excerpt.turn_digest,
            question=question,
            context_ids=[self.get_excerpt_id(saved_excerpt, key) for key in saved_excerpt.context_keys],
            is_framed=saved_excerpt.is_framed,
            statement=statement,
            statement_kind=recover_statement_kind(statement, question, saved_excerpt.profile_weight),
            has_change_cue=saved_excerpt.may_correct,
            has_repair_cue=saved_excerpt.may_correct_previous_turn,
        )


def is_forgotten(saved_excerpt: SavedExcerpt, rules: Iterable[ForgetRule]) -> bool:
    """Return whether a later forget rule covers `saved_excerpt`.

    A rule from the excerpt's own trace has the same timestamp, and was applied before the excerpt was stored.
    """
    return any(
        _is_covered(saved_excerpt, rule)
        for rule in rules
        if rule.requested_at > saved_excerpt.received_at
        and rule.limited_to_run_id in (None, saved_excerpt.run.run_id)
    )


def _is_covered(saved_excerpt: SavedExcerpt, rule: ForgetRule) -> bool:
    if rule.turn_digest:
        return rule.turn_digest == saved_excerpt.turn_digest
    # Include the question, since the postings of a stored excerpt include its terms.
    return rule.is_match(get_term_keys(f"{saved_excerpt.question or ''} {saved_excerpt.text}"))
