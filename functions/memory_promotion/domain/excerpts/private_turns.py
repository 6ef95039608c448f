"""The digests that a run stores of its private turns. The client imports this module."""

from pydantic import Field

from memory_promotion.domain.fields import Record


class PrivateTurns(Record):
    """A later trace of the run may contain a private turn without the marker that made it private."""

    # The digests of the latest turns that were private because of a marker in another message.
    digests: list[str] = Field(default_factory=list)
    # The digest of the latest user message, if it marks the next user message as private.
    pending_marker_digest: str | None = None
