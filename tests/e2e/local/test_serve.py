"""Tests the startup, crash recovery and shutdown of `memprom serve`."""

import os
import signal
import socket

import pytest

from memory_promotion.local.aws import LocalAws
from tests.support.api.tenant import assert_success, make_episode, make_fact, make_user_message, wait_until
from tests.support.server import make_caller, run_memprom, run_server


def read_postmaster_pid(data_dir):
    return int((data_dir / "pgdata" / "postmaster.pid").read_text().split()[0])


def list_running_executions(server):
    aws = LocalAws(server.aws_url)
    response = aws.create_client("stepfunctions").list_executions(stateMachineArn=aws.state_machine_arn)
    return [execution for execution in response["executions"] if execution["status"] == "RUNNING"]


def test_acknowledged_writes_survive_sigkill(tmp_path, http):
    with run_server(tmp_path) as server:
        agent = make_caller(http, server, tmp_path, "read,write")
        pending_memory = agent.post_observation(make_fact("Refunds take five days."), projectId="billing")
        wait_until(lambda: list_running_executions(server))
        episodes = [f"Closed ticket {number}." for number in range(20)]
        agent.post_observations([make_episode(text) for text in episodes], userId="ada")
        assert_success(
            agent.post(
                "/runs", runId="last", userId="bob", messages=[make_user_message("Remember that I am vegan.")]
            )
        )
        os.kill(read_postmaster_pid(tmp_path), signal.SIGKILL)
        server.process.kill()

    with run_server(tmp_path) as server:
        agent.url = server.api_url
        reviewer = make_caller(http, server, tmp_path, "review")
        assert sorted(agent.search_texts("ticket", userId="ada", limit=50)) == sorted(episodes)
        assert agent.wait_for_run("last")["status"] == "completed"
        assert agent.search_texts("diet", userId="bob") == ["I am vegan."]
        wait_until(lambda: list_running_executions(server))
        assert_success(reviewer.promote_memory(pending_memory))
        assert agent.search_texts("refunds", projectId="billing") == ["Refunds take five days."]
        wait_until(lambda: not list_running_executions(server))


def test_server_restarts_killed_postgres_or_exits_with_cause(tmp_path, http, capfd):
    with run_server(tmp_path) as server:
        agent = make_caller(http, server, tmp_path, "read,write")
        agent.post_observation(make_episode("Closed the ticket."), userId="ada")

        os.kill(read_postmaster_pid(tmp_path), signal.SIGKILL)

        wait_until(lambda: "Restarting it" in capfd.readouterr().err)
        wait_until(lambda: agent.post("/search", query="ticket").is_success)
        assert agent.search_texts("ticket", userId="ada") == ["Closed the ticket."]

        (tmp_path / "pgdata" / "postgresql.conf").write_text("no_such_setting = 1")
        os.kill(read_postmaster_pid(tmp_path), signal.SIGKILL)

        assert server.process.wait(60) == 1
    error_details = capfd.readouterr().err.partition("Error: PostgreSQL has exited, so the service stops.")[2]
    assert "postgresql.conf" in error_details


def test_second_server_is_refused_and_sigterm_stops_postgres(tmp_path, http):
    with run_server(tmp_path) as server:
        second_server_result = run_memprom("serve", "--data-dir", tmp_path, "--port", 0)
        assert (
            second_server_result.returncode,
            "Another server is using" in second_server_result.stderr,
        ) == (1, True)
        assert http.get(server.api_url.replace("/factory/memory", "/health")).status_code == 200
        postmaster_pid = read_postmaster_pid(tmp_path)

        server.process.terminate()

        assert server.process.wait(30) == 0
        with pytest.raises(ProcessLookupError):
            os.kill(postmaster_pid, 0)


def test_port_in_use_is_reported(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        result = run_memprom("serve", "--data-dir", tmp_path, "--port", port)

    assert result.returncode == 1
    assert result.stderr.startswith(f"Error: Cannot listen on 127.0.0.1:{port}")


@pytest.mark.parametrize(
    ("tenant_id", "scopes", "expected_message"), [("a/b", "read", "tenantId"), ("acme", "reed", "'read'")]
)
def test_invalid_token_request_prints_one_error_line(tmp_path, tenant_id, scopes, expected_message):
    result = run_memprom("token", "--data-dir", tmp_path, "--tenant", tenant_id, "--scopes", scopes)

    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert expected_message in result.stderr
