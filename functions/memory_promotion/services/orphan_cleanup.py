"""Deletes orphaned objects.

An object is uploaded before the row that refers to it is committed, so a failed commit leaves an orphan.
"""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime, timedelta

from memory_promotion.domain.identity import Access
from memory_promotion.repositories.artifacts import ArtifactRepository
from memory_promotion.services.ports import Ports

# The key prefixes, within a tenant, of the objects that rows refer to. In ascending order.
TEXT_KEY_PREFIXES = ("memories", "runs", "sources")
# S3 truncates an object's write time to seconds, and its clock may differ from the database's.
_CLOCK_TOLERANCE = timedelta(seconds=5)


def delete_orphans(ports: Ports, tenant_id: str, refs: list[str], is_recent: bool = False) -> int:
    """Delete those of `refs` that no row refers to, and return their count."""
    if not refs:
        return 0
    orphaned_refs = _create_repository(ports, tenant_id).find_orphaned_artifacts(refs, is_recent=is_recent)
    ports.artifacts.delete_objects(orphaned_refs)
    return len(orphaned_refs)


def sweep_orphans(ports: Ports, tenant_id: str, write_times: Mapping[str, datetime]) -> Counter[str]:
    """Delete the objects in `write_times` that no row refers to, and return the sweep's counts.

    Keep an object that is older than the database: it belongs to another database, which may yet be restored.
    """
    if not write_times:
        return Counter()
    repository = _create_repository(ports, tenant_id)
    orphaned_refs = repository.find_orphaned_artifacts(list(write_times), is_recent=False)
    if not orphaned_refs:
        return Counter()
    deletable_refs = orphaned_refs
    if creation_time := repository.load_database_creation_time():
        cutoff = creation_time - _CLOCK_TOLERANCE
        deletable_refs = [ref for ref in orphaned_refs if write_times[ref] >= cutoff]
    ports.artifacts.delete_objects(deletable_refs)
    retained_count = len(orphaned_refs) - len(deletable_refs)
    return Counter(
        {"orphaned objects": len(deletable_refs), "objects of another database, kept": retained_count}
    )


def _create_repository(ports: Ports, tenant_id: str) -> ArtifactRepository:
    # Erasure access also sees the rows that an erasure in progress hides. Some of them will be retained.
    return ArtifactRepository(ports.database, Access.build_erasure_access(tenant_id))
