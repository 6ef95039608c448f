"""Finds the objects in the artifact store that no row refers to."""

from collections.abc import Sequence
from datetime import datetime

from memory_promotion.repositories.database import Repository


class ArtifactRepository(Repository):
    def find_orphaned_artifacts(self, refs: Sequence[str], *, is_recent: bool) -> list[str]:
        """Return those of `refs` that no row refers to.

        With `is_recent`, omit the objects of an open run: a concurrent commit may be about to refer to them.
        """
        return self._call_routine("find_orphaned_artifacts", refs=refs, are_recent=is_recent)

    def load_database_creation_time(self) -> datetime | None:
        """Return when the database was created, or None if that is unrecorded or it has a data directory."""
        rows = self._call_routine("load_database_creation_time")
        return datetime.fromisoformat(rows[0]) if rows else None
