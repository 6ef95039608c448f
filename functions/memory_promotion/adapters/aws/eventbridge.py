"""The event bus on EventBridge."""

import json
from collections.abc import Sequence
from itertools import batched
from typing import TYPE_CHECKING

from memory_promotion.adapters.aws.errors import translate_aws_errors
from memory_promotion.adapters.concurrency import map_concurrently
from memory_promotion.services.ports import EventEnvelope
from memory_promotion.wiring import EVENT_SOURCE

if TYPE_CHECKING:
    from mypy_boto3_events import EventBridgeClient

_MAX_ENTRIES_PER_CALL = 10


class EventBridgeBus:
    def __init__(self, client: EventBridgeClient, bus_name: str) -> None:
        self._client = client
        self._bus_name = bus_name

    def publish_events(self, envelopes: Sequence[EventEnvelope]) -> list[str]:
        with translate_aws_errors("EventBridge"):
            published_id_batches = map_concurrently(
                self._put_events, batched(envelopes, _MAX_ENTRIES_PER_CALL)
            )
        return [event_id for batch in published_id_batches for event_id in batch]

    def _put_events(self, batch: Sequence[EventEnvelope]) -> list[str]:
        response = self._client.put_events(
            Entries=[
                {
                    "EventBusName": self._bus_name,
                    "Source": EVENT_SOURCE,
                    "DetailType": name,
                    "Detail": json.dumps(detail),
                }
                for name, detail in batch
            ]
        )
        # PutEvents reports failures per entry, with HTTP 200. The entries are in request order.
        entries = zip(batch, response["Entries"], strict=True)
        return [detail["eventId"] for (_, detail), entry in entries if not entry.get("ErrorCode")]
