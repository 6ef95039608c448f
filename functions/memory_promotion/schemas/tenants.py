"""Request and response models for tenant settings and consent."""

from pydantic import Field

from memory_promotion.domain.fields import Record, Request, StrictBoolean, UtcTimestamp
from memory_promotion.domain.tenants.consent import MAX_CONSENT_RECORDS, ConsentKind


class ConsentRequest(Request):
    kind: ConsentKind
    granted: StrictBoolean


class ConsentRecord(Record):
    kind: ConsentKind
    granted: bool
    decided_by: str = Field(description="A keyed hash of the token's subject, as in the audit trail.")
    decided_at: UtcTimestamp


class Consents(Record):
    granted: list[ConsentKind] = Field(description="The kinds of consent that are currently granted.")
    items: list[ConsentRecord] = Field(
        description=f"The latest {MAX_CONSENT_RECORDS:,} grants and revocations, newest first."
    )
