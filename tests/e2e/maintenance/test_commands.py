"""Tests `memprom sweep` and `memprom verify`, signal handling, and the continuation of a sweep."""

import json
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import httpx
import pytest

from memory_promotion.handlers import decay
from tests.support.api.tenant import make_episode, wait_until
from tests.support.server import MEMPROM_EXECUTABLE, make_caller, run_memprom, run_server


def test_sweep_and_verify_work_with_and_without_running_server(tmp_path, http):
    data_directory = tmp_path / "data"
    future_date = (datetime.now(UTC) + timedelta(days=91)).date().isoformat()
    with run_server(data_directory) as server:
        agent = make_caller(http, server, data_directory, "read,write")
        result = agent.post_observation(make_episode("Rolled back the release"), userId="ada")
        assert (
            httpx.post(
                f"{server.aws_url}/_functions/decay", json={"now": future_date}, trust_env=False
            ).status_code
            == 403
        )

        sweep_outputs = [
            run_memprom("sweep", "--data-dir", data_directory, "--now", future_date).stdout for _ in range(2)
        ]

        assert sweep_outputs == ["decayed: 1\n", "Nothing was due.\n"]
        assert agent.get_memory(result, userId="ada")["state"] == "Decayed"
        verify_result = run_memprom("verify", "--data-dir", data_directory, "--json")
        assert (verify_result.returncode, json.loads(verify_result.stdout)["counts"]["memories"]) == (0, 1)

    next(data_directory.glob("artifacts/**/text-*")).write_text("Tampered with")
    verify_result = run_memprom("verify", "--data-dir", data_directory)
    assert (verify_result.returncode, result["memoryId"] in verify_result.stdout) == (1, True)

    with subprocess.Popen([MEMPROM_EXECUTABLE, "verify", "--data-dir", data_directory]) as process:
        wait_until((data_directory / "pgdata/postmaster.pid").exists, timeout=60)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM


@pytest.mark.parametrize(
    ("inherited_handler", "expected_returncode"), [("SIG_IGN", 0), ("SIG_DFL", 128 + signal.SIGHUP)]
)
def test_sighup_stops_command_unless_ignored_by_nohup(inherited_handler, expected_returncode):
    program = f"""
import signal, memory_promotion.cli.commands.local as commands
signal.signal(signal.SIGHUP, signal.{inherited_handler})
commands.prepare_process()
signal.raise_signal(signal.SIGHUP)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == expected_returncode


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ((), "holds no database"),
        (("--now", "soon"), "--now"),
        (("--now", "2031-01-01", "--deployment", "main"), "not with --deployment"),
    ],
)
def test_invalid_sweep_command_prints_error_and_creates_no_files(tmp_path, arguments, expected_message):
    result = run_memprom("sweep", *arguments, cwd=tmp_path)

    assert result.returncode != 0
    assert expected_message in result.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.one_adapter
def test_state_machine_resumes_sweep_after_timeout(tenant, other_tenant, runtime, aws):
    tenants = sorted([tenant, other_tenant], key=lambda swept_tenant: swept_tenant.id)
    for swept_tenant in tenants:
        swept_tenant.put_settings(decayDays=0.000_01)
        swept_tenant.service.post_observation(make_episode("Rolled back the release"), userId="ada")
    wait_until(lambda: not tenants[1].service.search_texts("release", userId="ada"))
    jobs_database = runtime.service.recovery.database
    execute_query = jobs_database.execute_query

    def execute_for_test_tenants(statement, **parameters):
        """Run `statement`, skipping other tests' tenants in the result of `find_next_tenant_id`."""
        while (rows := execute_query(statement, **parameters)) and "find_next_tenant_id" in statement:
            if rows[0] in (tenant.id, other_tenant.id):
                break
            parameters["arguments"] = json.dumps({"after": rows[0]})
        return rows

    with (
        patch.object(decay, "MAX_WORK_SECONDS", 0),
        patch.object(jobs_database, "execute_query", execute_for_test_tenants),
    ):
        assert decay.handle({}, None, runtime.service)["progress"] == {"more": True}
        (execution,) = tenants[0].wait_for_executions("SweepUnfinished")

    assert execution["status"] == "SUCCEEDED"
    assert [swept_tenant.reviewer.list_memories()[0]["state"] for swept_tenant in tenants] == ["Decayed"] * 2
