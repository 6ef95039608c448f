"""The scheduled function that resumes a reindex and populates the vector index."""

from typing import Any

from memory_promotion.bootstrap import Service
from memory_promotion.services.search.index_job import run_index_job


def handle(event: dict[str, Any], context: Any, service: Service) -> dict[str, Any]:
    return run_index_job(
        event, service.recovery.database, lambda tenant_id: service.get_tenant_service(tenant_id).ports
    )
