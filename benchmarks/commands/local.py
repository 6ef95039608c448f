"""Times one tenant's commands and jobs against a real `memprom serve`, with its default models.

No command starts the scheduled jobs, so their handlers are called directly. The time of `import` grows faster
than the scale, because the service concurrently checks more facts against more passages.
"""

import asyncio
import io
import json
import random
import time
from contextlib import redirect_stdout
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import mcp

from benchmarks.commands.stopwatch import REPEAT_COUNT, Stopwatch, wait_until_idle
from benchmarks.service import MEMPROM_EXECUTABLE, run_timed_server
from benchmarks.upkeep import BACKEND_PRINCIPAL, SYNTHETIC_WORDS
from memory_promotion.adapters.aws.metrics import MetricEmitter
from memory_promotion.client import Client
from memory_promotion.handlers import gauges, indexing, recovery
from memory_promotion.local.data_directory import DataDirectory
from memory_promotion.local.issuer import TokenIssuer
from memory_promotion.local.runtime import start_local_runtime
from tests.support.api.tenant import make_episode, make_fact, make_user_message

USER_COUNT = 10
# Counts at scale 1.
USER_MEMORY_COUNT = 900
REVIEW_COUNT = 100
RUN_COUNT = 20
SOURCE_COUNT = 5
SKILL_COUNT = 5
QUERY_ARGUMENTS = ("Which locker is mine?", "--user", "user-0")


def time_local_commands(stopwatch: Stopwatch, temporary_directory: Path, scale: int) -> None:
    """Time the local commands and jobs.

    `stopwatch.environment` must set MEMPROM_DATA_DIR and MEMPROM_TENANT.
    """
    data_directory = Path(stopwatch.environment["MEMPROM_DATA_DIR"])
    stopwatch.time_command("`--help`", "--help", expected_output="Commands", repeat_count=REPEAT_COUNT)
    stopwatch.time_command("`demo`", "demo", expected_output="recalled")
    with (
        run_timed_server(data_directory) as (url, seconds),
        Client(url, TokenIssuer(DataDirectory(data_directory)).issue_token(BACKEND_PRINCIPAL)) as client,
    ):
        stopwatch.record_timing("`serve`, new directory, until healthy", seconds)
        _time_data_loading(stopwatch, client, temporary_directory, scale)
        _time_interactive_commands(stopwatch, temporary_directory)
        _time_transfer_commands(stopwatch, temporary_directory / "export.jsonl")
        stopwatch.time_command("`sweep`, only the digest due", "sweep", expected_output="digests")
        stopwatch.time_command("`verify`", "verify", expected_output="No problem")
    stopwatch.time_command("`reindex`", "reindex", expected_output="has ended")
    _time_scheduled_jobs(stopwatch, data_directory)
    with run_timed_server(data_directory) as (_, seconds):
        stopwatch.record_timing("`serve`, full directory, until healthy", seconds)
        stopwatch.time_command(
            "`search`, right after that", "search", *QUERY_ARGUMENTS, expected_output="locker"
        )
        wait_until_idle()
        stopwatch.time_command(
            "`erase`, one user", "erase", "--user", "user-1", "--yes", expected_output="completed"
        )
        future_timestamp = (datetime.now(UTC) + timedelta(days=91)).isoformat()
        stopwatch.time_command(
            "`sweep`, all of it due", "sweep", "--now", future_timestamp, expected_output="decayed"
        )


def _time_data_loading(stopwatch: Stopwatch, client: Client, temporary_directory: Path, scale: int) -> None:
    rng = random.Random(0)

    def generate_sentence() -> str:
        return " ".join(rng.sample(SYNTHETIC_WORDS, 8)).capitalize() + "."

    def write_jsonl(name: str, records: list[object]) -> Path:
        (temporary_directory / name).write_text("".join(json.dumps(record) + "\n" for record in records))
        return temporary_directory / name

    for number in range(SOURCE_COUNT * scale):
        client.put_source(f"handbook-{number}", " ".join(generate_sentence() for _ in range(50)))
    client.put_settings(skill_proposal_threshold=1)
    for number in range(SKILL_COUNT * scale):
        procedure = client.remember(generate_sentence(), memory_class="Procedural", user_id="user-0")
        client.feedback(f"lesson-{number}", [procedure.memory_id], "success", user_id="user-0")
    memories = [
        make_episode(generate_sentence(), userId=f"user-{index % USER_COUNT}")
        for index in range(USER_MEMORY_COUNT * scale)
    ]
    memories += [make_fact(generate_sentence(), projectId="billing") for _ in range(REVIEW_COUNT * scale)]
    chats = [
        [
            *(make_user_message(generate_sentence()) for _ in range(9)),
            make_user_message(f"Remember: my locker is number {number}."),
        ]
        for number in range(RUN_COUNT * scale)
    ]
    runs = [{"userId": f"user-{index % USER_COUNT}", "messages": chat} for index, chat in enumerate(chats)]
    import_arguments = ("import", write_jsonl("memories.jsonl", memories))
    ingest_arguments = ("ingest", write_jsonl("runs.jsonl", runs))

    wait_until_idle()
    stopwatch.time_command(
        "`import --dry-run`", *import_arguments, "--dry-run", expected_output=f"{len(memories):,}"
    )
    stopwatch.time_command(
        "`import`", *import_arguments, expected_output=f"in_review: {REVIEW_COUNT * scale:,}"
    )
    start_time = time.perf_counter() - stopwatch.timings["`import`"].seconds
    wait_until_idle()
    stopwatch.record_timing(
        "`import`, until the service has also checked the evidence", time.perf_counter() - start_time
    )
    stopwatch.time_command("`import`, the same again", *import_arguments, expected_output="promoted")
    stopwatch.time_command("`ingest`", *ingest_arguments, expected_output=f"completed: {len(runs)}")
    stopwatch.time_command(
        "`ingest`, the same again", *ingest_arguments, expected_output=f"completed: {len(runs)}"
    )
    wait_until_idle()


def _time_interactive_commands(stopwatch: Stopwatch, temporary_directory: Path) -> None:
    time_repeated = partial(stopwatch.time_command, repeat_count=REPEAT_COUNT)
    time_repeated(
        "`token`", "token", "--tenant", BACKEND_PRINCIPAL.tenant_id, "--scopes", "read", expected_output="ey"
    )
    time_repeated("`console`", "console", expected_output="#token=")
    time_repeated("`status`", "status", expected_output="Waiting for review")
    stopwatch.time_command(
        "`remember`", "remember", "Is allergic to nuts.", "--user", "user-0", expected_output="provisional"
    )
    time_repeated("`search`", "search", *QUERY_ARGUMENTS, expected_output="locker")
    time_repeated("`context`", "context", *QUERY_ARGUMENTS, expected_output="locker")
    time_repeated("`why-not`", "why-not", *QUERY_ARGUMENTS, expected_output="locker")
    queue_lines = time_repeated("`review --list`", "review", "--list", expected_output="HASH").splitlines()
    memory_id, content_hash, *_ = queue_lines[1].split()
    time_repeated("`show`", "show", memory_id, expected_output="InReview")
    approval_arguments = ("--approve", memory_id, "--hash", content_hash)
    stopwatch.time_command("`review --approve`", "review", *approval_arguments, expected_output="Promoted")
    stopwatch.time_command(
        "`skills export`", "skills", "export", temporary_directory / "skills", expected_output="written"
    )
    time_repeated(
        "`erase --dry-run`, one user", "erase", "--user", "user-1", "--dry-run", expected_output="memories"
    )
    stopwatch.time_call(
        "`mcp`, its start and one `recall`",
        lambda: asyncio.run(_call_recall_tool(dict(stopwatch.environment))),
    )


async def _call_recall_tool(environment: dict[str, str]) -> None:
    query, *owner_arguments = QUERY_ARGUMENTS
    server_parameters = mcp.StdioServerParameters(
        command=str(MEMPROM_EXECUTABLE), args=["mcp", *owner_arguments], env=environment
    )
    async with mcp.Client(server_parameters) as mcp_client:
        assert "locker" in (await mcp_client.call_tool("recall", {"query": query})).content[0].text


def _time_transfer_commands(stopwatch: Stopwatch, export_path: Path) -> None:
    tenant_arguments = ("--tenant", "copy")
    stopwatch.time_command("`export`", "export", export_path, expected_output="memories: ")
    stopwatch.time_command(
        "`import --restore`",
        "import",
        "--restore",
        export_path,
        *tenant_arguments,
        expected_output="restored",
    )
    wait_until_idle()
    stopwatch.time_command(
        "`import --restore`, the same again",
        "import",
        "--restore",
        export_path,
        *tenant_arguments,
        expected_output="present",
    )
    stopwatch.time_command(
        "`erase --whole-tenant`",
        "erase",
        "--whole-tenant",
        "--yes",
        *tenant_arguments,
        expected_output="completed",
    )
    wait_until_idle()


def _time_scheduled_jobs(stopwatch: Stopwatch, data_directory: Path) -> None:
    """Time each scheduled job by calling its handler in this process, since no command starts them."""
    with start_local_runtime(data_directory, log_level="WARNING", enable_schedules=False) as runtime:
        service = replace(runtime.service, metrics=MetricEmitter("benchmark"))
        for name, handler, event in [
            ("Job: gauges", gauges, {}),
            ("Job: indexing", indexing, {}),
            ("Job: recovery", recovery, {}),
            ("Job: recovery after a start", recovery, {"everything": True}),
        ]:
            with redirect_stdout(io.StringIO()):
                stopwatch.time_call(name, partial(handler.handle, event, None, service))
