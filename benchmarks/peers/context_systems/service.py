"""Memory Promotion as its users call it: `memprom serve` with default settings, over HTTP."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from time import monotonic, sleep
from typing import Any
from urllib.parse import urlencode

from benchmarks.conversations.dataset import Dataset, Session
from benchmarks.conversations.metrics import ContextItem, parse_context
from benchmarks.peers.api import ApiClient
from benchmarks.peers.server import run_server
from memory_promotion.domain.identity import Permission, Principal
from memory_promotion.local.data_directory import DataDirectory
from memory_promotion.local.issuer import TokenIssuer

MAX_CONCURRENT_USERS = 4
POLL_INTERVAL_SECONDS = 0.05
RUN_TIMEOUT_SECONDS = 300


@dataclass
class ServiceSystem:
    api: ApiClient
    # None omits `minScore` from the request, which selects the service's defaults.
    min_score: float | None = None
    _prefix_user_ids: set[str] = field(default_factory=set)

    def ingest_sessions(self, dataset: Dataset) -> None:
        if dataset.is_prefix_scored:
            self._prefix_user_ids.update(dataset.user_ids)
        # One user's sessions stay in order, because a later run can supersede an earlier one's memories.
        with ThreadPoolExecutor(MAX_CONCURRENT_USERS) as executor:
            list(executor.map(self._submit_runs, map(dataset.get_sessions, dataset.user_ids)))

    def get_context(self, user_id: str, query: str) -> list[str]:
        response = self._request_context(user_id, query)
        prefix = response["prefix"] if user_id in self._prefix_user_ids else ""
        return [item.text for item in parse_context(prefix + response["recalled"])]

    def get_recalled_items(self, user_id: str, query: str) -> list[ContextItem]:
        return parse_context(self._request_context(user_id, query)["recalled"])

    def _request_context(self, user_id: str, query: str) -> dict[str, Any]:
        body: dict[str, Any] = {"userId": user_id, "query": query}
        if self.min_score is not None:
            body["minScore"] = self.min_score
        response: dict[str, Any] = self.api.send_request("POST", "/context", body)
        if response["degraded"]:
            raise RuntimeError(f"POST /context for {user_id!r} returned degraded=true: the embedder failed.")
        return response

    def _submit_runs(self, sessions: list[Session]) -> None:
        for session in sessions:
            self.api.send_request("POST", "/runs", build_run_request(session))
            self._wait_for_run(session)

    def _wait_for_run(self, session: Session) -> None:
        path = f"/runs/{session.run_id}?{urlencode({'userId': session.user_id})}"
        deadline = monotonic() + RUN_TIMEOUT_SECONDS
        status = self.api.send_request("GET", path)["status"]
        while status == "pending" and monotonic() < deadline:
            sleep(POLL_INTERVAL_SECONDS)
            status = self.api.send_request("GET", path)["status"]
        if status != "completed":
            raise RuntimeError(
                f"Run {session.run_id!r} has status {status!r}, and must be 'completed' "
                f"within {RUN_TIMEOUT_SECONDS} s."
            )


def build_run_request(session: Session) -> dict[str, Any]:
    messages = [
        {"role": turn.role, "content": turn.text} | ({"name": turn.speaker} if turn.speaker else {})
        for turn in session.turns
    ]
    body: dict[str, Any] = {"runId": session.run_id, "userId": session.user_id, "messages": messages}
    if session.occurred_at:
        body["occurredAt"] = session.occurred_at.isoformat()
    return body


@contextmanager
def open_service(data_directory: Path, variables: Mapping[str, str] | None = None) -> Iterator[ServiceSystem]:
    permissions = frozenset({Permission.READ, Permission.WRITE})
    principal = Principal(tenant_id="conversations", subject="agent", permissions=permissions)
    with run_server(data_directory, variables) as url:
        token = TokenIssuer(DataDirectory(data_directory)).issue_token(principal, lifetime=timedelta(days=1))
        with closing(ApiClient(url, token)) as api:
            yield ServiceSystem(api)
