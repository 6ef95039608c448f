"""Persists publishers' uploads and events until the service has stored them, since moto is in-memory."""

import hashlib
import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from memory_promotion.adapters.directory_artifacts import DirectoryArtifactStore

INBOX_PREFIX = "inbox/"
# The same retention as the inbox's lifecycle rule and the dead-letter queue on AWS.
RETENTION = timedelta(days=14)


class Upload(NamedTuple):
    key: str
    uploaded_at: datetime
    body: bytes


class Journal:
    """Stores each upload or event in one file.

    The first line is JSON with the time of receipt and the upload's key or the event's workflow input. An
    upload's body follows it.
    """

    def __init__(self, directory: Path) -> None:
        self._files = DirectoryArtifactStore(directory)
        # A process that is killed during a write leaves a temporary file, which no erasure would find.
        for kind in ("uploads", "events"):
            self._files.delete_objects(
                [key for key, _ in self._files.list_objects(kind) if not key.endswith(".entry")]
            )
        self._event_file_keys = {key for key, _ in self._files.list_objects("events")}

    def add_upload(self, key: str, body: bytes) -> None:
        self._files.put_objects({_get_file_key("uploads", key): _encode_header(key) + body})

    def remove_upload(self, key: str) -> None:
        self._files.delete_objects([_get_file_key("uploads", key)])

    def read_uploads(self) -> Iterator[Upload]:
        return (Upload(key, received_at, body) for received_at, key, body in self._read_entries("uploads"))

    def add_event(self, workflow_input: Any) -> None:
        file_key = _get_file_key("events", workflow_input)
        self._files.put_objects({file_key: _encode_header(workflow_input)})
        self._event_file_keys.add(file_key)

    def remove_event(self, workflow_input: Any) -> None:
        if (file_key := _get_file_key("events", workflow_input)) in self._event_file_keys:
            self._event_file_keys.discard(file_key)
            self._files.delete_objects([file_key])

    def read_events(self) -> list[Any]:
        """Return the workflow inputs in the order of their receipt."""
        entries = sorted(self._read_entries("events"), key=lambda entry: entry[0])
        return [workflow_input for _, workflow_input, _ in entries]

    def _read_entries(self, kind: str) -> Iterator[tuple[datetime, Any, bytes]]:
        """Yield the time of receipt, value and body of each entry. Delete those older than `RETENTION`."""
        for file_key, _ in self._files.list_objects(kind):
            # A concurrent call may be writing or removing an entry.
            if not (file_key.endswith(".entry") and (content := self._files.get_object(file_key))):
                continue
            header, _, body = content.partition(b"\n")
            timestamp, value = json.loads(header)
            received_at = datetime.fromisoformat(timestamp)
            if datetime.now(UTC) - received_at < RETENTION:
                yield received_at, value, body
            else:
                self._files.delete_objects([file_key])


def _get_file_key(kind: str, value: Any) -> str:
    return f"{kind}/{hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()}.entry"


def _encode_header(value: Any) -> bytes:
    return json.dumps([datetime.now(UTC).isoformat(), value]).encode() + b"\n"
