"""Measures the throughput of `memprom serve`, embedding included. The clients share its CPU cores."""

import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import count
from time import monotonic

import httpx

from benchmarks.peers.api import ApiClient
from benchmarks.peers.environment import BenchmarkEnvironment
from benchmarks.peers.locomo import group_by_session
from benchmarks.peers.report import MEMORY_PROMOTION, Row, Target
from benchmarks.peers.server import run_server
from benchmarks.peers.systems.service import build_observe_body, make_agent_principal
from benchmarks.peers.timing import compute_percentiles, measure_call_ms
from memory_promotion.local.data_directory import DataDirectory
from memory_promotion.local.issuer import TokenIssuer

CLIENT_COUNT = 16
REQUESTS_PER_WRITE = 10


def measure_section(environment: BenchmarkEnvironment) -> Iterator[Row]:
    data_directory = environment.directory / "served"
    questions = environment.questions
    new_items = [
        (conversation.user_id, item)
        for conversation in environment.conversations
        for item in conversation.items["observations"]
    ]
    latencies: list[float] = []
    errors: list[str] = []

    def run_client(client_index: int, api: ApiClient) -> None:
        rng = random.Random(client_index)
        for request_index in count(client_index):
            if monotonic() >= start_time + environment.sizes.http_duration_seconds:
                return
            if request_index % REQUESTS_PER_WRITE:
                question = rng.choice(questions)
                path = "/search"
                body = {"query": question.text, "userId": question.user_id}
            else:
                user, item = rng.choice(new_items)
                # Make the text unique, because a duplicate would only reconfirm a memory.
                item = replace(
                    item,
                    text=f"{item.text} ({client_index}-{request_index})",
                    session_id=f"client-{client_index}",
                )
                path = "/observations"
                body = build_observe_body(user, [item])
            try:
                latencies.append(measure_call_ms(api.send_request, "POST", path, body))
            except httpx.HTTPError as error:
                errors.append(repr(error))

    with (
        run_server(data_directory) as url,
        ExitStack() as stack,
        ThreadPoolExecutor(CLIENT_COUNT) as executor,
    ):
        token = TokenIssuer(DataDirectory(data_directory)).issue_token(make_agent_principal("served"))
        clients = [stack.enter_context(closing(ApiClient(url, token))) for _ in range(CLIENT_COUNT)]
        for conversation in environment.conversations:
            for session in group_by_session(conversation.items["turns"]):
                clients[0].send_request(
                    "POST", "/observations", build_observe_body(conversation.user_id, session)
                )
        start_time = monotonic()
        list(executor.map(run_client, count(), clients))
        elapsed_seconds = monotonic() - start_time

    workload_note = f"{CLIENT_COUNT} clients, {REQUESTS_PER_WRITE - 1} reads to 1 write, embedding included"
    yield Row(
        "HTTP requests a second",
        {MEMORY_PROMOTION: len(latencies) / elapsed_seconds},
        0,
        Target("at least", 100),
        workload_note,
    )
    yield Row("HTTP errors", {MEMORY_PROMOTION: len(errors)}, 0, Target("at most", 0), "".join(errors[:1]))
    for percentile in (50, 95) if latencies else ():
        yield Row(
            f"HTTP p{percentile}, ms", compute_percentiles({MEMORY_PROMOTION: latencies}, percentile), 0
        )
