"""Sends agent and reviewer requests to a real `memprom serve`, and records each acknowledged write."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import httpx

from memory_promotion.domain.identity import Principal
from memory_promotion.local.data_directory import DataDirectory
from memory_promotion.local.issuer import TokenIssuer
from tests.support.api.tenant import Caller, create_http_client, make_episode, make_fact, make_user_message

type Body = dict[str, Any]


class LoadGenerator:
    def __init__(self, data_directory: Path) -> None:
        issuer = TokenIssuer(DataDirectory(data_directory))
        http = create_http_client()
        self.agent, self.reviewer = (
            Caller(
                http, "", issuer.issue_token(Principal(tenant_id="acme", subject=name, permissions=scopes))
            )
            for name, scopes in (("agent", ["read", "write"]), ("reviewer", ["read", "review"]))
        )
        self.texts_by_memory_id: dict[str, str] = {}
        self.texts_by_run_id: dict[str, str] = {}
        self.acknowledged_approvals: set[str] = set()
        self.sent_approvals: set[str] = set()
        self.status_counts = Counter[int | str]()
        self._session_numbers = count()

    def set_api_url(self, api_url: str) -> None:
        self.agent.url = self.reviewer.url = api_url

    @contextmanager
    def run_clients(self, client_count: int, interval_seconds: float) -> Iterator[None]:
        """Run `client_count` threads. `interval_seconds` separates the starts of one client's requests."""
        stop_event = threading.Event()

        def run_client() -> None:
            while not stop_event.is_set():
                start_time = time.monotonic()
                for _ in self._run_user_session(next(self._session_numbers)):
                    if stop_event.wait(max(start_time + interval_seconds - time.monotonic(), 0)):
                        return
                    start_time = time.monotonic()

        threads = [threading.Thread(target=run_client, daemon=True) for _ in range(client_count)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop_event.set()
            for thread in threads:
                thread.join()

    def find_data_loss(self) -> Iterator[str]:
        memories_by_id = {memory["memoryId"]: memory for memory in self.reviewer.list_memories(limit=100)}
        for memory_id, text in self.texts_by_memory_id.items():
            if memories_by_id.get(memory_id, {}).get("text") != text:
                yield f"The memory {memory_id} is lost."
        promoted_ids = {
            memory_id
            for memory_id, memory in memories_by_id.items()
            if memory["state"] == "Promoted" and memory["projectId"]
        }
        yield from (
            f"The approval of {memory_id} is lost."
            for memory_id in self.acknowledged_approvals - promoted_ids
        )
        yield from (
            f"{memory_id} is promoted with no approval." for memory_id in promoted_ids - self.sent_approvals
        )
        counts_by_text = Counter(memory["text"] for memory in memories_by_id.values())
        yield from (
            f"A memory is stored {copy_count} times."
            for copy_count in counts_by_text.values()
            if copy_count > 1
        )
        for run_id, text in self.texts_by_run_id.items():
            if not counts_by_text[text]:
                yield f"The run {run_id} produced no memory."

    def list_unfinished_runs(self, run_ids: list[str]) -> list[str]:
        return [
            run_id
            for run_id in run_ids
            if self.reviewer.get(f"/runs/{run_id}").json().get("status") != "completed"
        ]

    def _run_user_session(self, number: int) -> Iterator[None]:
        """Send one user's requests, and yield after each."""
        user = f"user-{number % 50}"
        run_id = f"run-{number}"
        self._post_observation(
            make_episode(f"Closed ticket {number}."), runId=f"ticket-{number}", userId=user
        )
        yield
        text = f"My locker is number {number}."
        if self._post_request(
            self.agent, "/runs", runId=run_id, userId=user, messages=[make_user_message(f"Remember: {text}")]
        ):
            self.texts_by_run_id[run_id] = text
        yield
        fact_in_review = self._post_observation(
            make_fact(f"Invoice {number} is paid."), runId=f"bill-{number}", projectId="billing"
        )
        yield
        if fact_in_review:
            memory_id = fact_in_review["memoryId"]
            self.sent_approvals.add(memory_id)
            if self._post_request(
                self.reviewer, f"/{memory_id}/promote", contentHash=fact_in_review["contentHash"]
            ):
                self.acknowledged_approvals.add(memory_id)
            yield
        self._post_request(self.agent, "/search", query="Which locker is mine?", userId=user)
        yield

    def _post_observation(self, observation: Body, **ids: str) -> Body | None:
        if not (
            response := self._post_request(self.agent, "/observations", observations=[observation], **ids)
        ):
            return None
        result: Body = response["results"][0]
        self.texts_by_memory_id[result["memoryId"]] = observation["text"]
        return result

    def _post_request(self, caller: Caller, path: str, **body: Any) -> Body | None:
        try:
            response = caller.post(path, **body)
        except httpx.TransportError:
            self.status_counts["none"] += 1
            time.sleep(0.2)
            return None
        self.status_counts[response.status_code] += 1
        return response.json() if response.is_success else None
