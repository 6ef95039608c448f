"""Runs one pass of index maintenance: hourly, and repeatedly for `memprom reindex`."""

from collections.abc import Callable
from typing import Any

from memory_promotion.repositories.database import Database
from memory_promotion.services.job_runner import JobProgress, resume_job
from memory_promotion.services.ports import Ports
from memory_promotion.services.search.reindex import ReindexJob
from memory_promotion.services.search.vector_index import populate_vector_index
from memory_promotion.services.segment_embedding import backfill_segments
from memory_promotion.wiring import INDEXING_FUNCTION

# The timeout for each of the three tasks: reindex, segment backfill and vector index.
MAX_TASK_SECONDS = INDEXING_FUNCTION.timeout.total_seconds() * 0.27


def run_index_job(
    event: dict[str, Any], jobs_database: Database, get_tenant_ports: Callable[[str], Ports]
) -> dict[str, Any]:
    reindex_job = ReindexJob(jobs_database, get_tenant_ports)
    if event.get("allowNewEmbedder"):
        reindex_job.allow_new_embedder()
        return {}
    timeout_seconds = min(event.get("seconds", MAX_TASK_SECONDS), MAX_TASK_SECONDS)
    progress = reindex_job.resume_job(timeout_seconds, should_start=bool(event.get("startReindex")))
    indexed_count = 0
    # A reindex replaces every memory's document, which discards its segment vectors and its vector index
    # entry.
    if not progress or progress.done:
        resume_job(JobProgress(), [backfill_segments], jobs_database, get_tenant_ports, timeout_seconds)
        indexed_count = populate_vector_index(jobs_database, timeout_seconds)
    return {"reindex": progress and progress.model_dump(mode="json"), "moved": indexed_count}
