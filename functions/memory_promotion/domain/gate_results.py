"""The result that the promotion gate returns for a candidate."""

from enum import StrEnum
from uuid import UUID

from memory_promotion.domain.fields import Record
from memory_promotion.domain.memory import Reason


class Outcome(StrEnum):
    REJECTED = "rejected"
    RECONFIRMED = "reconfirmed"
    PENDING = "pending"
    PROVISIONAL = "provisional"
    HELD = "held"
    IN_REVIEW = "in_review"
    PROMOTED = "promoted"


class GateResult(Record):
    outcome: Outcome
    memory_id: UUID | None = None
    content_hash: str | None = None
    reason: Reason | None = None


# The result for erased data. It is never recorded, so nothing about the candidate is stored. It is returned:
# - by services/promotion/observations.py and services/runs/ingestion.py, if the routine `claim_run` reports
#   that the run is erased or closed. This is the gate's first rule;
# - by services/promotion/file_imports.py, for an imported record that predates an erasure or has erased text;
# - by domain/promotion/batch_evaluation.py, for a statement that matches the run's erasure filter.
ERASED_RESULT = GateResult(outcome=Outcome.REJECTED, reason=Reason.ERASED)
