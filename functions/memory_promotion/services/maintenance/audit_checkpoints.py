"""Stores digests of the audit trail outside the database, to detect changes even by the database owner."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime

from memory_promotion.domain.errors import StorageFault
from memory_promotion.repositories.maintenance.integrity_checks import AuditCheckpoint, IntegrityRepository
from memory_promotion.services.job_runner import TenantJobContext

RECORDS_PER_CHECKPOINT = 200_000
EPOCH_TIMESTAMP = "1970-01-01T00:00:00+00:00"


def write_checkpoints(context: TenantJobContext, _: None) -> Iterator[None]:
    repository = IntegrityRepository(context.ports.database, context.access)
    last_key = max(_list_checkpoint_keys(context), default=None)
    after_timestamp = _read_checkpoint(context, last_key).until if last_key else EPOCH_TIMESTAMP
    if not (watermark := repository.find_audit_watermark()):
        return
    while datetime.fromisoformat(after_timestamp) < datetime.fromisoformat(watermark):
        checkpoint = repository.compute_next_checkpoint(after_timestamp, watermark, RECORDS_PER_CHECKPOINT)
        after_timestamp = checkpoint.until
        end_time = datetime.fromisoformat(checkpoint.until).astimezone(UTC)
        key = f"{_get_key_prefix(context)}/{end_time:%Y%m%dT%H%M%S.%f}.json"
        context.ports.artifacts.put_objects({key: json.dumps(checkpoint.model_dump()).encode()})
        yield


def verify_checkpoints(context: TenantJobContext, after_key: str | None) -> Iterator[str]:
    repository = IntegrityRepository(context.ports.database, context.access)
    for key in _list_checkpoint_keys(context, after_key or ""):
        expected = _read_checkpoint(context, key)
        actual = repository.recompute_checkpoint(expected)
        if actual.digest != expected.digest:
            context.errors.append(
                f"{key}: the audit trail from {expected.after} to {expected.until} has changed."
                f" It had {expected.records} records, and has {actual.records}."
            )
        context.counts["checkpoints"] += 1
        yield key


def _get_key_prefix(context: TenantJobContext) -> str:
    return f"tenants/{context.access.tenant_id}/audit"


def _list_checkpoint_keys(context: TenantJobContext, after_key: str = "") -> Iterator[str]:
    """Return the tenant's checkpoint keys that follow `after_key`.

    Skip the temporary files that an interrupted write to a data directory leaves.
    """
    objects = context.ports.artifacts.list_objects(_get_key_prefix(context), after_key)
    return (key for key, _ in objects if key.endswith(".json"))


def _read_checkpoint(context: TenantJobContext, key: str) -> AuditCheckpoint:
    try:
        return AuditCheckpoint.model_validate_json(context.ports.artifacts.get_object(key) or b"")
    except ValueError as error:
        raise StorageFault(f"The checkpoint {key} cannot be read.") from error
