"""Why a run failed, and what its sender can do."""

from enum import StrEnum

from pydantic import Field, computed_field

from memory_promotion.domain.errors import MemoryPromotionError, ModelFault, StorageFault
from memory_promotion.domain.fields import Record

_MAX_DETAIL_LENGTH = 1_000


class FailureReason(StrEnum):
    MODEL_ERROR = "model_error"
    STORAGE_ERROR = "storage_error"
    INTERNAL_ERROR = "internal_error"
    UNKNOWN = "unknown"


_RETRY_INSTRUCTION = "retry the run with POST /retries or `memprom retry`."
_REMEDIES = {
    FailureReason.MODEL_ERROR: (
        f"Correct the model's settings if `detail` names one, then {_RETRY_INSTRUCTION}"
    ),
    FailureReason.STORAGE_ERROR: (
        "If the trace is missing, send the run again. "
        f"Otherwise run `memprom verify`, then {_RETRY_INSTRUCTION}"
    ),
    FailureReason.INTERNAL_ERROR: (
        f"The service's log has the stack trace. Once that is fixed, {_RETRY_INSTRUCTION}"
    ),
    FailureReason.UNKNOWN: f"To process it again, {_RETRY_INSTRUCTION}",
}


class RunFailure(Record):
    reason: FailureReason
    detail: str = Field(description="The service's error message. It contains no text from the run.")

    @computed_field(description="How to recover.")  # type: ignore[prop-decorator]
    @property
    def remedy(self) -> str:
        return _REMEDIES[self.reason]


UNKNOWN_FAILURE = RunFailure(reason=FailureReason.UNKNOWN, detail="The cause was not recorded.")


def build_run_failure(error: Exception) -> RunFailure:
    """Convert `error` to a `RunFailure`.

    Only the type of a third-party error is kept, since its message may quote memory text.
    """
    if not isinstance(error, MemoryPromotionError):
        return RunFailure(reason=FailureReason.INTERNAL_ERROR, detail=f"Unexpected {type(error).__name__}.")
    if isinstance(error, ModelFault):
        reason = FailureReason.MODEL_ERROR
    elif isinstance(error, StorageFault):
        reason = FailureReason.STORAGE_ERROR
    else:
        reason = FailureReason.INTERNAL_ERROR
    return RunFailure(reason=reason, detail=str(error)[:_MAX_DETAIL_LENGTH])
