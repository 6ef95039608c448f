"""Opens erasures, reads their receipts, and replays them from the ledger after a database restore."""

from collections.abc import Sequence
from uuid import UUID

from memory_promotion.domain.change_records import OpenedErasure
from memory_promotion.domain.change_set import ChangeSet
from memory_promotion.domain.errors import NotFound, StorageFault
from memory_promotion.domain.events import ErasureRequested
from memory_promotion.domain.identity import Access, Principal
from memory_promotion.domain.privacy.erasure import MAX_ERASED_MEMORIES, ErasureSubject, LedgerEntry
from memory_promotion.repositories.privacy.erasure_requests import ErasureRequestRepository
from memory_promotion.schemas.common import Page
from memory_promotion.schemas.privacy import Erasure, ErasureQuery, ErasureRequest
from memory_promotion.services.id_checks import check_id_padding
from memory_promotion.services.ports import Ports
from memory_promotion.services.privacy import subject_records
from memory_promotion.services.transaction import create_change_set, run_transaction


def request_erasure(ports: Ports, principal: Principal, request: ErasureRequest) -> Erasure:
    """Open an erasure, which hides the subject's data, or return the one that is in progress.

    With `request.dry_run`, only count the subject's records.
    """
    access = principal.get_admin_access()
    subject = request.subject
    if subject.kind in ("user", "project", "run"):
        check_id_padding(ports, access.tenant_id, subject.kind, subject.targets[0], f"{subject.kind}Id")
    if request.dry_run:
        counts, is_partial = subject_records.count_records_with_timeout(ports, access, subject)
        return Erasure(
            erasure_id=None,
            kind=subject.kind,
            status="completed",
            dry_run=True,
            requested_at=ports.clock(),
            counts=counts,
            partly_counted=is_partial,
        )
    erasure = _open_erasure(ports, Access.build_erasure_access(access.tenant_id, access.actor), subject)
    assert erasure.erasure_id
    write_ledger_entry(ports, access, erasure.erasure_id)
    return erasure


def get_erasure(ports: Ports, principal: Principal, erasure_id: UUID) -> Erasure:
    repository = ErasureRequestRepository(ports.database, principal.get_admin_access())
    if not (erasure := repository.load_erasure(erasure_id).erasure):
        raise NotFound("erasureId: no erasure has this id.")
    return erasure


def list_erasures(ports: Ports, principal: Principal, query: ErasureQuery) -> Page[Erasure]:
    return ErasureRequestRepository(ports.database, principal.get_admin_access()).list_erasures(query)


def get_ledger_key_prefix(tenant_id: str) -> str:
    return f"tenants/{tenant_id}/erasures"


def write_ledger_entry(ports: Ports, access: Access, erasure_id: UUID) -> None:
    entry = ErasureRequestRepository(ports.database, access).load_ledger_entry(erasure_id)
    key = f"{get_ledger_key_prefix(access.tenant_id)}/{erasure_id}"
    ports.artifacts.put_objects({key: entry.model_dump_json(by_alias=True).encode()})


def replay_ledger_entries(ports: Ports, tenant_id: str, ledger_keys: Sequence[str]) -> int:
    """Reopen the erasures of `ledger_keys` that have no database row. Return the number opened.

    That number includes new erasures for the episodes that erasures before migration 0016 did not delete.
    This backfill has no sweep phase of its own, because the sweep's stored progress refers to a phase by its
    index.
    """
    access = Access.build_erasure_access(tenant_id)
    repository = ErasureRequestRepository(ports.database, access)
    missing_erasure_ids = repository.find_missing_erasure_ids([key.rpartition("/")[2] for key in ledger_keys])
    for erasure_id in missing_erasure_ids:
        body = ports.artifacts.get_object(f"{get_ledger_key_prefix(tenant_id)}/{erasure_id}")
        if body is None:
            raise StorageFault(
                f"The ledger entry of erasure {erasure_id} is missing from the artifact store."
            )
        entry = LedgerEntry.model_validate_json(body)
        subject = ErasureSubject(
            kind=entry.kind, targets=_resolve_ledger_targets(repository, entry), before=entry.cutoff
        )
        _open_erasure(ports, access, subject, entry)
    return len(missing_erasure_ids) + _open_unchecked_episode_erasures(ports, tenant_id)


def _open_unchecked_episode_erasures(ports: Ports, tenant_id: str) -> int:
    """Open erasures for the episodes that erasures before migration 0016 left, and return their count."""
    access = Access.build_erasure_access(tenant_id)
    # Workflow access does not see the episodes that are already being erased.
    repository = ErasureRequestRepository(ports.database, Access.build_workflow_access(tenant_id))
    erasure_count = 0
    while memory_ids := repository.list_unchecked_episodes(MAX_ERASED_MEMORIES):
        erasure = _open_erasure(ports, access, ErasureSubject(kind="memories", targets=sorted(memory_ids)))
        assert erasure.erasure_id
        write_ledger_entry(ports, access, erasure.erasure_id)
        erasure_count += 1
    return erasure_count


def _resolve_ledger_targets(repository: ErasureRequestRepository, entry: LedgerEntry) -> list[str]:
    if entry.kind == "memories":
        return [str(key) for key in entry.target_keys]
    if entry.kind == "tenant":
        # See `TENANT_ERASURE_SUBJECT`.
        return [""]
    return repository.find_targets_by_key(entry.kind, entry.target_keys[0])


def _open_erasure(
    ports: Ports, access: Access, subject: ErasureSubject, ledger_entry: LedgerEntry | None = None
) -> Erasure:
    """Open an erasure, or return the existing one. With `ledger_entry`, reuse its id and `requested_at`."""
    repository = ErasureRequestRepository(ports.database, access)

    def build_changes() -> tuple[ChangeSet, Erasure]:
        if ledger_entry:
            snapshot, existing_erasure = repository.load_erasure(ledger_entry.erasure_id)
        else:
            snapshot, existing_erasure = repository.load_subject_erasure(subject)
        changes = create_change_set(ports, access, snapshot)
        if existing_erasure:
            return changes, existing_erasure
        erasure_id = ledger_entry.erasure_id if ledger_entry else changes.generate_id()
        requested_at = ledger_entry.requested_at if ledger_entry else changes.now
        changes.erasure.opened = OpenedErasure(erasure_id, requested_at, subject, ledger_entry)
        changes.start_job(erasure_id, ErasureRequested, erasure_id=erasure_id)
        return changes, Erasure(
            erasure_id=erasure_id, kind=subject.kind, status="pending", requested_at=requested_at
        )

    return run_transaction(ports, access, build_changes)
