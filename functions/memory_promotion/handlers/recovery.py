"""The scheduled function that relays the outbox and reconciles jobs."""

from typing import Any

from memory_promotion.bootstrap import Service


def handle(event: dict[str, Any], context: Any, service: Service) -> dict[str, Any]:
    """Reconcile jobs and relay the outbox.

    After a restore or a restart, set `event["everything"]` to include the work that is not yet due.
    """
    now = service.clock()
    ignore_due_time = bool(event.get("everything"))
    try:
        started_count = service.recovery.reconcile_jobs(now, ignore_due_time)
    finally:
        published_count = service.recovery.relay_outbox(now, ignore_due_time)
    return {"started": started_count, "published": published_count}
