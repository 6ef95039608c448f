"""Writes one release's fixture, which migrations, reindexing and restores are tested against.

A fixture represents data that users have, so run this script in a clean checkout of the release's commit:

    .venv/bin/python -m scripts.write_stored_fixture

It writes to a new directory, tests/fixtures/stored-COMMIT, and never overwrites a fixture.
The existing fixture, tests/fixtures/stored and tests/fixtures/export-version-1.jsonl, is from commit bcd0a8b.
Other code must never overwrite it: the upgrade tests would then no longer test that release's data.
"""

import pkgutil
import re
import subprocess
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import quote

import psycopg

import memory_promotion
from memory_promotion.cli.commands.local import prepare_process
from memory_promotion.local.postgres.install import ensure_postgres_binaries
from memory_promotion.local.runtime import LocalRuntime, start_local_runtime
from tests.support import seeders, stored_fixture
from tests.support.api import user_data
from tests.support.api.tenant import (
    Tenant,
    assert_success,
    create_http_client,
    make_episode,
    make_fact,
    make_user_message,
    wait_until,
)
from tests.support.aws import AwsClients
from tests.support.commands import CommandRunner
from tests.support.database_dump import dump_tables
from tests.support.faults import inject_failure

FIXTURE_DIRECTORY = Path(__file__).resolve().parent.parent / "tests" / "fixtures"
REVIEWER_OR_ADMIN_CLAIMS = {"scopes": "read review admin", "subject": "reviewer"}
USER_CLAIMS = {"scopes": "read", "user_id": user_data.USER_ID, "project_ids": ["harbour"]}
LIST_PATHS = [
    "/rejections",
    "/queue",
    "/skills",
    "/settings",
    "/consent",
    "/erasures",
    "/policies",
    "/preferences",
]
SHARED_MEMORY_TEXT = "Tide tables are printed each spring"


def seed_data(acme: Tenant, globex: Tenant) -> None:
    caller, _ = user_data.seed_user_data(acme)
    for module in pkgutil.iter_modules(seeders.__path__):
        import_module(f"{seeders.__name__}.{module.name}").seed_data(acme, "ada", "run-of-ada")
    for tenant in (acme, globex):
        tenant.put_consent()
    for granted in (True, False):
        globex.put_consent("cross-tenant-pattern", granted)
    assert_success(
        acme.reviewer.promote_memory(
            acme.service.post_observation(make_fact(SHARED_MEMORY_TEXT, scope="Shared"))
        )
    )
    for verb, text in (("archive", "Das Büro ist am Freitag zu"), ("revoke", "港は冬に閉まる")):
        assert_success(
            acme.reviewer.apply_action(
                verb, acme.service.post_observation(make_fact(text), projectId="harbour")
            )
        )
    caller.post_observations(
        [make_fact("Might like rowing", confidence=0.6), {"text": "Pier 4", "class": "Temporary"}]
    )
    globex.make_user("ada").post_observation(make_episode("Chartered a ferry"))
    wait_for_workflows(acme)
    acme.wait_for_review()
    acme.run_sweep(days=0)
    # Simulate a bus outage, which leaves unsent events and pending jobs.
    with inject_failure(acme.runtime.service.ports.bus, "publish_events"):
        caller.post_observation(
            make_fact("Owns a dinghy", userConfirmed=True, evidence=[{"sourceId": "run-notes"}])
        )
        assert_success(
            caller.post(
                "/runs", runId="unfinished", messages=[make_user_message("Remember that I moor at pier 4")]
            )
        )


def make_messages(*texts: str) -> list[dict[str, str]]:
    """Return messages with alternating roles, starting with the user."""
    return [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]


def seed_conversations(tenant: Tenant) -> None:
    mira = tenant.make_user("mira")
    dinner_messages = make_messages(
        "Could you book a table for Saturday?",
        "Of course. Does anyone in the party have allergies?",
        "Yes, shellfish.",
        "The trattoria by the canal has a table at eight.",
        "Perfect, my sister Noor turns forty that evening.",
    )
    for message_count in (1, 3, 5):
        mira.process_run(dinner_messages[:message_count], runId="dinner")
    mira.process_run(make_messages("I'm allergic to peanuts."), runId="allergy")
    mira.process_run(make_messages("I live in Lisbon."), runId="first-home")
    mira.process_run(make_messages("I live in Porto."), runId="second-home")
    employer_messages = make_messages(
        "I work at Halden Freight.", "Halden Freight is a large shipping firm.", "The ferry was late again."
    )
    mira.process_run(employer_messages, runId="employer")
    [memory] = [
        item for item in tenant.reviewer.list_memories(**{"class": "Semantic"}) if "Halden" in item["text"]
    ]
    assert_success(tenant.reviewer.apply_action("archive", memory))
    mira.post_observation(make_fact("Mira takes insulin every morning.", userConfirmed=True))

    tomas = tenant.make_user("tomas")
    tomas.process_run(make_messages("I love salsa dancing."), runId="hobby")
    tomas.process_run(make_messages("The boiler was serviced in March."), runId="boiler")
    tomas.process_run(make_messages("Please forget that I love salsa dancing.", "I will."), runId="forget")
    tomas.process_run(
        make_messages("Salsa dancing, love it more than ever since the festival."), runId="festival"
    )
    private_messages = make_messages(
        "The garden needs a new fence. <private>The safe is behind the tapestry.</private>",
        "Cedar lasts longest.",
        "Off the record, my brother is bankrupt.",
        "I am sorry that he is bankrupt.",
    )
    tomas.process_run(private_messages, runId="private")

    ines = tenant.make_user("ines")
    restart_messages = make_messages(
        "I love oysters.", "Noted.", "Forget everything about me.", "Done.", "I am vegan."
    )
    ines.process_run(restart_messages, runId="restart")
    wait_for_workflows(tenant)


def seed_custom_settings(tenant: Tenant) -> None:
    tenant.put_settings(traceDays=60, decayDays=45, projects={"harbour": {"traceDays": 7}})
    tenant.service.process_run(
        make_messages("The crane on pier two squeaks."), runId="crane", projectId="harbour"
    )
    wait_for_workflows(tenant)


def wait_for_workflows(tenant: Tenant) -> None:
    wait_until(
        lambda: all(execution["status"] != "RUNNING" for execution in _list_non_review_executions(tenant))
    )


def get_release_commit() -> str:
    """Return the commit that `memory_promotion` is imported from. Exit if its checkout is modified."""
    command = ["git", "-C", str(Path(memory_promotion.__file__).parent), "describe", "--always", "--dirty"]
    revision = subprocess.check_output([*command, "--exclude=*"], text=True).strip()
    if revision.endswith("-dirty"):
        raise SystemExit(f"memory_promotion is at {revision}. Use a clean checkout of the release's commit.")
    return revision


def _list_non_review_executions(tenant: Tenant) -> list[dict[str, Any]]:
    return [
        execution for execution in tenant.list_executions() if "ApprovalRequested" not in execution["input"]
    ]


def record_responses(tenant: Tenant) -> list[dict[str, Any]]:
    memories = tenant.reviewer.list_memories()
    paths = [
        "",
        *LIST_PATHS,
        *(f"/{memory['memoryId']}{suffix}" for memory in memories for suffix in ("", "/history")),
        *sorted({f"/runs/{quote(memory['originRunId'])}" for memory in memories}),
    ]
    requests = [{"as": REVIEWER_OR_ADMIN_CLAIMS, "path": path} for path in paths]
    requests += [
        {"as": REVIEWER_OR_ADMIN_CLAIMS, "path": "/exports", "body": {"userId": user_id}}
        for user_id in (user_data.USER_ID, "ada")
    ]
    requests += [
        {"as": USER_CLAIMS, "path": "/search", "body": {"query": query, "limit": 1}}
        for query in (SHARED_MEMORY_TEXT, f"The {user_data.MARKER} is in Rome")
    ]
    return [
        request | {"reply": assert_success(stored_fixture.replay_request(tenant, request))}
        for request in requests
    ]


def dump_database_script(runtime: LocalRuntime) -> str:
    """Return a SQL dump of the schema and rows.

    `pg_dump` cannot read rows under FORCE ROW LEVEL SECURITY, so this turns it off in the database of
    `runtime`. The dump ends with statements that turn it on again.
    """
    rows = dump_tables(runtime.logins.admin)
    if empty_tables := [table for table in rows if not rows[table]]:
        raise SystemExit(
            f"No seeder writes to {', '.join(empty_tables)}. Add a module to tests/support/seeders."
        )
    with psycopg.connect(runtime.logins.admin) as connection:
        for table in rows:
            connection.execute(f"ALTER TABLE memory.{table} NO FORCE ROW LEVEL SECURITY")
    command = [ensure_postgres_binaries() / "pg_dump", "--schema=memory", "--inserts", runtime.logins.admin]
    script = subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout
    force_statements = "".join(
        f"ALTER TABLE memory.{table} FORCE ROW LEVEL SECURITY;\n" for table in sorted(rows)
    )
    # Remove `\restrict` and `\unrestrict`, which are psql commands and not SQL.
    return re.sub(r"(?m)^\\(un)?restrict .*\n", "", script) + force_statements


def main() -> None:
    commit = get_release_commit()
    output_directory = FIXTURE_DIRECTORY / f"stored-{commit}"
    if output_directory.exists():
        raise SystemExit(f"{output_directory} exists, and a release's fixture must not be overwritten.")
    prepare_process()
    with (
        tempfile.TemporaryDirectory() as data_directory,
        start_local_runtime(Path(data_directory), log_level="CRITICAL", enable_schedules=False) as runtime,
        create_http_client() as http,
    ):
        aws = AwsClients(runtime.aws)
        tenant_ids = ("acme", "globex", "conversations", "custom-settings")
        tenants = [Tenant(runtime, http, aws, tenant_id) for tenant_id in tenant_ids]
        acme, globex, conversations, custom_settings = tenants
        seed_conversations(conversations)
        seed_custom_settings(custom_settings)
        assert_success(
            conversations.make_user("mira").put("/preferences/language", text="Reply in Portuguese.")
        )
        export = CommandRunner(data_directory, conversations).get_stdout("export", "--user", "mira")
        seed_data(acme, globex)
        fixture = {
            "answers": {tenant.id: record_responses(tenant) for tenant in tenants},
            "artifacts": {
                key: body.decode() for tenant in tenants for key, body in tenant.read_artifacts().items()
            },
            "database": dump_database_script(runtime),
            "made": {
                "at": runtime.service.clock().isoformat(),
                "commit": commit,
                "migrations": stored_fixture.compute_migration_digests(),
            },
        }
    output_directory.mkdir()
    (output_directory / "export.jsonl").write_text(export, "utf-8")
    for name, value in fixture.items():
        stored_fixture.write_fixture(output_directory, name, value)


if __name__ == "__main__":
    main()
