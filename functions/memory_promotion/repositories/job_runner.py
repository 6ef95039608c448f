"""Lists the tenants for a job that processes all of them."""

from memory_promotion.repositories.database import Repository


class JobRunnerRepository(Repository):
    """Iterates over the tenant ids. Requires the jobs role."""

    def find_next_tenant_id(self, after_tenant_id: str) -> str | None:
        tenant_ids: list[str] = self._call_routine("find_next_tenant_id", after=after_tenant_id)
        return tenant_ids[0] if tenant_ids else None
