"""Limits each tenant's request rate across all instances, without adding latency to a request.

An instance counts requests in memory. A background thread reports each full batch to the tenant's token
bucket in the database. If the bucket has a deficit, the instance throttles the tenant until it has refilled.

Every request counts as one, whatever its size. An instance learns of a deficit only when it reports, so it
can admit one extra batch. A batch that is unreported when its instance ends is never counted.
"""

import time
from collections import defaultdict
from dataclasses import dataclass
from math import ceil
from threading import Lock, Thread

from memory_promotion.domain.errors import MemoryPromotionError, Throttled
from memory_promotion.domain.fields import TENANT_REQUESTS_PER_SECOND
from memory_promotion.domain.identity import Access
from memory_promotion.repositories.tenants import TenantRepository
from memory_promotion.services.ports import Ports

BURST_SECONDS = 10
MAX_REPORT_BATCH_SIZE = 100


@dataclass
class _RequestCounter:
    unreported_count: int = 0
    is_reporting: bool = False
    throttle_deadline: float = 0


class RateLimit:
    def __init__(self, requests_per_second: int = TENANT_REQUESTS_PER_SECOND) -> None:
        self.requests_per_second = requests_per_second
        self._counters: defaultdict[str, _RequestCounter] = defaultdict(_RequestCounter)
        self._lock = Lock()

    def admit_request(self, ports: Ports, tenant_id: str) -> None:
        with self._lock:
            counter = self._counters[tenant_id]
            if (wait_seconds := counter.throttle_deadline - time.monotonic()) > 0:
                raise Throttled(
                    f"The tenant is over its {self.requests_per_second:,} requests a second.",
                    ceil(wait_seconds),
                )
            counter.unreported_count += 1
            batch_size = min(self.requests_per_second, MAX_REPORT_BATCH_SIZE)
            if counter.is_reporting or counter.unreported_count < batch_size:
                return
            request_count = counter.unreported_count
            counter.unreported_count = 0
            counter.is_reporting = True
        Thread(
            target=self._report_requests, args=(ports, tenant_id, counter, request_count), daemon=True
        ).start()

    def _report_requests(
        self, ports: Ports, tenant_id: str, counter: _RequestCounter, request_count: int
    ) -> None:
        try:
            repository = TenantRepository(ports.database, Access(tenant_id, "rate limit"))
            deficit_seconds = repository.consume_request_quota(
                request_count / self.requests_per_second, BURST_SECONDS
            )
            counter.throttle_deadline = time.monotonic() + deficit_seconds
        except MemoryPromotionError as error:
            # Discard the count, so that a tenant's retries during an outage do not throttle it afterwards.
            ports.telemetry.log_error("counting requests", error)
        finally:
            counter.is_reporting = False
