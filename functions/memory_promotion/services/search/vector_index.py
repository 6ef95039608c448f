"""Adds the documents of owners with over `MAX_EXACT_SCAN_ROWS` to the vector index. See docs/search.md."""

from collections.abc import Iterator

from memory_promotion.repositories.database import Database
from memory_promotion.repositories.search.vector_index import VectorIndexRepository
from memory_promotion.services.job_runner import run_until_timeout

MAX_EXACT_SCAN_ROWS = 10_000
# The rows of a batch stay locked until it is indexed, which takes milliseconds per row.
INDEX_BATCH_SIZE = 100


def populate_vector_index(
    jobs_database: Database, timeout_seconds: float, exact_scan_limit: int = MAX_EXACT_SCAN_ROWS
) -> int:
    """Index documents until none is left or `timeout_seconds` have passed, and return their count.

    At least one batch is indexed, even if `timeout_seconds` is 0. Only the current documents that are served
    to everyone who can see their owner are indexed.
    """
    repository = VectorIndexRepository(jobs_database, None)
    indexed_count = 0

    def index_batches() -> Iterator[None]:
        nonlocal indexed_count
        for owner_key in repository.list_owners_to_index(exact_scan_limit):
            batch_size = INDEX_BATCH_SIZE
            while batch_size == INDEX_BATCH_SIZE:
                batch_size = repository.add_documents(owner_key, INDEX_BATCH_SIZE)
                indexed_count += batch_size
                yield

    run_until_timeout(index_batches(), timeout_seconds)
    return indexed_count
