"""Sends file records to the service in concurrent batches."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import Any, cast

from pydantic_core import to_json

from memory_promotion.cli.files.export_format import SavedRecord, parse_export_lines
from memory_promotion.cli.files.json_reader import JsonFile
from memory_promotion.cli.files.memory_reader import ImportRunIds, StatementRecord, is_memory_record
from memory_promotion.cli.files.record_fields import add_error_location
from memory_promotion.client import Client, Observation
from memory_promotion.domain.errors import Forbidden, InvalidInput, NotFound
from memory_promotion.domain.fields import MAX_BATCH_SIZE, MAX_BODY_BYTES
from memory_promotion.domain.gate_results import GateResult
from memory_promotion.domain.transfer.export_records import Restored, SavedExcerpt, SavedMemory
from memory_promotion.schemas.transfer import SavedDirective

MAX_CONCURRENCY = 3
# The minimum batch size for which the run's earlier results are fetched, which costs one more request.
_MIN_BATCH_SIZE_FOR_LOOKUP = 10
_MAX_BUFFERED_STATEMENTS = 5_000
_MAX_BATCH_BYTES = 1_000_000


def submit_statements(
    client: Client, statements: Iterable[StatementRecord], run_ids: ImportRunIds
) -> Iterator[tuple[str, GateResult]]:
    @lru_cache(maxsize=100)
    def fetch_previous_results(run_id: str) -> dict[str | None, GateResult]:
        try:
            return {result.content_hash: result for result in client.run(run_id).results}
        except NotFound, Forbidden:
            return {}

    def send_batch(batch: list[StatementRecord]) -> list[tuple[str, GateResult]]:
        first_statement = batch[0]
        ids = dict(first_statement.ids) | {"run_id": run_ids.get_run_id(first_statement)}
        # Reuse the results of an earlier import, to avoid embedding each text again. Do not reuse them if the
        # file sets `runId`, because one content hash in that run may have several owners.
        can_reuse_results = len(batch) >= _MIN_BATCH_SIZE_FOR_LOOKUP and not first_statement.ids.run_id
        previous_results = fetch_previous_results(ids["run_id"]) if can_reuse_results else {}
        new_observations = [
            cast(Observation, statement.observation.model_dump(exclude_none=True))
            for statement in batch
            if statement.content_hash not in previous_results
        ]
        with add_error_location(f"From {first_statement.location} on"):
            results = iter(client.observe(new_observations, **ids) if new_observations else ())
        return [
            (statement.location, previous_results.get(statement.content_hash) or next(results))
            for statement in batch
        ]

    # One owner's batches are sent in order, because the later of two undated statements supersedes the
    # earlier.
    return _send_concurrently(
        send_batch, _batch_by_run(statements), lambda batch: batch[0].ids.project_id or batch[0].ids.user_id
    )


def read_saved_records(file: JsonFile) -> Iterator[tuple[str, SavedRecord]]:
    for entry in parse_export_lines(file.read_entries(is_memory_record)):
        if not isinstance(entry.value, SavedRecord):
            raise InvalidInput(
                entry.location, "is not a line of `memprom export`. Import it without --restore"
            )
        if isinstance(entry.value, SavedMemory | SavedExcerpt):
            entry.value.check_consistency(entry.location)
        if len(to_json(entry.value, exclude_none=True)) > MAX_BODY_BYTES:
            raise InvalidInput(
                entry.location, f"the record is over the limit of {MAX_BODY_BYTES // 2**20} MiB"
            )
        yield entry.location, entry.value


def restore_records(
    client: Client, records: Iterable[tuple[str, SavedRecord]]
) -> Iterator[tuple[str, Restored]]:
    def send_batch(batch: list[tuple[str, SavedRecord]]) -> list[tuple[str, Restored]]:
        memories = [(location, record) for location, record in batch if isinstance(record, SavedMemory)]
        directives = [(location, record) for location, record in batch if isinstance(record, SavedDirective)]
        excerpts = [(location, record) for location, record in batch if isinstance(record, SavedExcerpt)]
        with add_error_location(f"From {batch[0][0]} on"):
            results = client.restore(
                [record for _, record in memories],
                [record for _, record in directives],
                [record for _, record in excerpts],
            )
        return list(
            zip((location for location, _ in [*memories, *directives, *excerpts]), results, strict=True)
        )

    def get_ordering_key(batch: list[tuple[str, SavedRecord]]) -> Hashable:
        """Return one shared key for all batches with excerpts, and a unique key for any other batch.

        Batches with excerpts must be sent sequentially, because excerpts are ordered by insertion.
        """
        return "excerpts" if any(isinstance(record, SavedExcerpt) for _, record in batch) else id(batch)

    return _send_concurrently(send_batch, _batch_by_size(records), get_ordering_key)


def _batch_by_run(statements: Iterable[StatementRecord]) -> Iterator[list[StatementRecord]]:
    """Yield batches of `statements` that share an owner and a run id, as one request requires."""
    open_batches: dict[Hashable, list[StatementRecord]] = {}
    buffered_count = 0
    for statement in statements:
        key = (*statement.owner, statement.ids.run_id)
        open_batches.setdefault(key, []).append(statement)
        buffered_count += 1
        if len(open_batches[key]) == MAX_BATCH_SIZE or buffered_count > _MAX_BUFFERED_STATEMENTS:
            batch = open_batches.pop(
                key if len(open_batches[key]) == MAX_BATCH_SIZE else next(iter(open_batches))
            )
            buffered_count -= len(batch)
            yield batch
    yield from open_batches.values()


def _batch_by_size(records: Iterable[tuple[str, SavedRecord]]) -> Iterator[list[tuple[str, SavedRecord]]]:
    batch: list[tuple[str, SavedRecord]] = []
    batch_bytes = 0
    for record in records:
        record_bytes = len(to_json(record[1]))
        if batch and (len(batch) == MAX_BATCH_SIZE or batch_bytes + record_bytes > _MAX_BATCH_BYTES):
            yield batch
            batch = []
            batch_bytes = 0
        batch.append(record)
        batch_bytes += record_bytes
    if batch:
        yield batch


def _send_concurrently[Item, Result](
    send_batch: Callable[[Item], list[Result]],
    batches: Iterable[Item],
    get_ordering_key: Callable[[Item], Any],
) -> Iterator[Result]:
    """Call `send_batch` on each of `batches` in a thread pool, and yield the results in input order.

    Batches for which `get_ordering_key` returns equal keys are sent sequentially.
    """
    in_flight: deque[tuple[Item, Future[list[Result]]]] = deque()
    with ThreadPoolExecutor(MAX_CONCURRENCY) as executor:
        for batch in batches:
            while len(in_flight) == MAX_CONCURRENCY or get_ordering_key(batch) in [
                get_ordering_key(sent_batch) for sent_batch, _ in in_flight
            ]:
                yield from in_flight.popleft()[1].result()
            in_flight.append((batch, executor.submit(send_batch, batch)))
        for _, future in in_flight:
            yield from future.result()
