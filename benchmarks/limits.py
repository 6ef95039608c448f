"""Send each kind of input at a tenth of its limit, at its limit and above it, and print the cost.

Time is the CPU time of the service and its PostgreSQL, including background work. Memory is the growth of the
service's peak RSS, which needs Linux. Exit non-zero if time grows much faster than the input size.
"""

import ctypes
import gc
import json
import random
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from uuid import uuid4

import click
import httpx
import psutil

from memory_promotion.cli.commands.local import prepare_process
from memory_promotion.domain import fields
from memory_promotion.domain.identity import Permission, Principal
from memory_promotion.local.runtime import start_local_runtime

# The time at an input's limit may be at most MAX_GROWTH_RATIO times the baseline, which is the time at a
# tenth of the limit, or MIN_BASELINE_SECONDS if that is greater.
MAX_GROWTH_RATIO = 20
MIN_BASELINE_SECONDS = 0.03
MAX_PAYLOAD_BYTES = fields.MAX_BODY_BYTES - 1_000
SAMPLE_WORDS = [
    "the",
    "refund",
    "was",
    "sent",
    "after",
    "we",
    "checked",
    "that",
    "order",
    "and",
    "invoice",
    "match",
    "in",
    "billing",
    "on",
    "Monday",
]

type Request = tuple[str, str, dict[str, Any]]


def generate_text(size: int) -> str:
    sentences = (" ".join(random.sample(SAMPLE_WORDS, 9)).capitalize() + ". " for _ in range(size // 30 + 1))
    return "".join(sentences)[:size]


def make_text_repeater(fragment: str) -> Callable[[int], str]:
    return lambda size: (fragment * (size // len(json.dumps(fragment)[1:-1]) + 1))[: size - 1] + "x"


def make_user_message(text: Any) -> dict[str, Any]:
    return {"role": "user", "content": text}


def build_observe_request(texts: list[str]) -> Request:
    observations = [{"text": text, "class": "Semantic"} for text in texts]
    return (
        "POST",
        "/observations",
        {"runId": str(uuid4()), "userId": str(uuid4()), "observations": observations},
    )


def build_run_request(messages: list[Any], **extra_fields: Any) -> Request:
    return (
        "POST",
        "/runs",
        {"runId": str(uuid4()), "userId": str(uuid4()), "messages": messages, **extra_fields},
    )


def build_source_request(text: str) -> Request:
    return "PUT", f"/sources/{uuid4()}", {"text": text}


def generate_ids(count: int) -> list[str]:
    return [str(uuid4()) for _ in range(count)]


TEXT_LIMIT_BYTES = fields.MAX_TEXT_BYTES
SOURCE_LIMIT_CHARACTERS = fields.MAX_SOURCE_CHARACTERS
# Repeated, these fragments make a backtracking regular expression take quadratic time.
WORST_CASE_FRAGMENTS = {
    "one word": "a",
    "spaces": " ",
    "digits": "1-",
    "tags": "<recalled-memory ",
    "labels": "password: ",
}
# The limit of each input, and a function that builds a request of a given size.
INPUT_CASES: dict[str, tuple[int, Callable[[int], Request]]] = {
    "text": (TEXT_LIMIT_BYTES, lambda size: build_observe_request([generate_text(size)])),
    "batch of the longest texts": (
        fields.MAX_BATCH_SIZE,
        lambda size: build_observe_request([generate_text(TEXT_LIMIT_BYTES) for _ in range(size)]),
    ),
    "query": (TEXT_LIMIT_BYTES, lambda size: ("POST", "/search", {"query": generate_text(size)})),
    "filter": (
        fields.MAX_METADATA_BYTES,
        lambda size: ("POST", "/search", {"query": "a", "filter": {"a": {"$in": [1] * (size // 3 - 6)}}}),
    ),
    "used memories": (
        1_000,
        lambda size: build_run_request(
            [make_user_message("Hello")], usedMemoryIds=generate_ids(size), outcome="success"
        ),
    ),
    "run of 1,000-byte messages": (
        MAX_PAYLOAD_BYTES,
        lambda size: build_run_request([make_user_message(generate_text(966)) for _ in range(size // 1_000)]),
    ),
    "run of tiny messages": (
        MAX_PAYLOAD_BYTES,
        lambda size: build_run_request([make_user_message("Hi")] * (size // 35)),
    ),
    "run of one message": (
        MAX_PAYLOAD_BYTES,
        lambda size: build_run_request([make_user_message(generate_text(size))]),
    ),
    **{
        f"run of one message: {name}": (
            MAX_PAYLOAD_BYTES,
            lambda size, fragment=fragment: build_run_request(
                [make_user_message(make_text_repeater(fragment)(size))]
            ),
        )
        for name, fragment in WORST_CASE_FRAGMENTS.items()
    },
    "context turns": (
        2_000,
        lambda size: (
            "POST",
            "/context",
            {"query": "a", "recentTurns": [make_user_message(generate_text(2_000))] * size},
        ),
    ),
    "source": (SOURCE_LIMIT_CHARACTERS, lambda size: build_source_request(generate_text(size))),
    "unknown fields": (
        MAX_PAYLOAD_BYTES,
        lambda size: ("POST", "/search", {f"{index:06}": 0 for index in range(size // 13)}),
    ),
    "invalid list items": (
        MAX_PAYLOAD_BYTES,
        lambda size: ("POST", "/search", {"query": "a", "classes": [0] * (size // 3)}),
    ),
    "invalid messages": (MAX_PAYLOAD_BYTES, lambda size: build_run_request([0] * (size // 3))),
    "invalid projects": (
        MAX_PAYLOAD_BYTES,
        lambda size: ("PUT", "/settings", {"projects": {f"{index:06}": 0 for index in range(size // 13)}}),
    ),
}


def get_cpu_seconds() -> float:
    process = psutil.Process()
    return time.process_time() + sum(sum(child.cpu_times()[:4]) for child in process.children(recursive=True))


def read_memory_megabytes(name: str) -> float:
    return int(re.findall(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure_request(http: httpx.Client, request: Request) -> tuple[int, float, float]:
    """Return the first status code, the CPU seconds, and the growth of peak RSS in MB."""
    method, path, body = request
    content = json.dumps(body).encode()
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    # Writing 5 resets the peak RSS, VmHWM.
    Path("/proc/self/clear_refs").write_text("5")
    start_megabytes = read_memory_megabytes("VmRSS")
    start_seconds = get_cpu_seconds()
    first_response = http.request(method, path, content=content)
    response = first_response
    poll_seconds = 0.02
    while response.json().get("status") == "pending":
        poll_seconds = min(poll_seconds * 1.5, 5)
        time.sleep(poll_seconds)
        if path == "/runs":
            response = http.get(f"/runs/{body['runId']}")
        else:
            response = http.request(method, path, content=content)
    if response.json().get("status") == "failed" or response.is_server_error:
        raise click.ClickException(f"{path} failed: {response.text}")
    return (
        first_response.status_code,
        get_cpu_seconds() - start_seconds,
        read_memory_megabytes("VmHWM") - start_megabytes,
    )


@click.command(help=__doc__)
@click.option("--only", default="", help="A regular expression that selects inputs by name.")
def main(only: str) -> None:
    prepare_process()
    failed_inputs = []
    with (
        tempfile.TemporaryDirectory() as data_directory,
        start_local_runtime(Path(data_directory), log_level="WARNING", enable_schedules=False) as runtime,
        httpx.Client(base_url=runtime.api_url, timeout=300, trust_env=False) as http,
    ):
        click.echo("| Input | At a tenth | At the limit | A tenth past it |\n|---|---|---|---|")
        for name, (limit, build_request) in INPUT_CASES.items():
            if not re.search(only, name):
                continue
            principal = Principal(tenant_id=uuid4().hex, subject="s", permissions=frozenset(Permission))
            http.headers["Authorization"] = f"Bearer {runtime.issuer.issue_token(principal)}"
            _, at_tenth, at_limit, above_limit = (
                measure_request(http, build_request(limit * percent // 100)) for percent in (1, 10, 100, 110)
            )
            cells = (
                f"{status}: {seconds:.2f} s, {megabytes:.0f} MB"
                for status, seconds, megabytes in (at_tenth, at_limit, above_limit)
            )
            click.echo(f"| {name} | {' | '.join(cells)} |")
            if at_limit[1] > MAX_GROWTH_RATIO * max(at_tenth[1], MIN_BASELINE_SECONDS) or above_limit[
                0
            ] not in (413, 422):
                failed_inputs.append(name)
    if failed_inputs:
        raise click.ClickException(
            f"Time grew too fast, or input above the limit was accepted: {', '.join(failed_inputs)}."
        )


if __name__ == "__main__":
    main()
