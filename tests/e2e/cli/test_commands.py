"""Tests the `memprom` commands for memories, review, erasure and authentication, and their errors."""

import json
import os
import subprocess
import sys
from base64 import b64encode
from unittest.mock import patch

import pytest
from skills_ref import validate

from memory_promotion.local.http_server import get_listener_url, open_listener, start_http_server
from tests.support.api.clients import get_token
from tests.support.api.tenant import assert_success, make_fact, make_procedure
from tests.support.server import MEMPROM_EXECUTABLE

pytestmark = pytest.mark.one_adapter

CONTROL_CHARACTER_TEXT = "Ships \x1b[2J\x1b]0;x\x07on \u202eyadirF\x9b\r\nforged row \U000e0041"


def remember_project_fact(memprom, text):
    return memprom.get_json("remember", text, "--project", "billing")


def test_remembered_project_fact_is_searchable_after_approval(memprom):
    query_arguments = ("When are invoices sent?", "--project", "billing")
    result = remember_project_fact(memprom, "Invoices are sent on Mondays")
    assert memprom.get_json("search", *query_arguments)["items"] == []
    assert "waits for a reviewer" in memprom.get_stdout("why-not", *query_arguments)
    assert "Waiting for review  1" in memprom.get_stdout("status")

    memory_id, short_hash, *_ = memprom.get_stdout("review").splitlines()[1].split()
    memprom.get_stdout("review", "--approve", memory_id, "--hash", short_hash)

    assert memory_id == result["memoryId"]
    assert "Invoices are sent on Mondays" in memprom.get_stdout("search", *query_arguments)
    assert "Invoices are sent on Mondays" in memprom.get_stdout("context", *query_arguments)
    assert "ReviewApproved" in memprom.get_stdout("show", memory_id)
    assert memprom.get_json("show", memory_id)["memory"]["state"] == "Promoted"


def test_interactive_review_approves_rejects_edits_and_skips(memprom, tenant):
    texts = [
        "Invoices go out monthly",
        "Refunds take a year",
        "Taxes are roudned",
        "Logs are kept",
        "Tea is free",
    ]
    results = [remember_project_fact(memprom, text) for text in texts]

    with patch("click.edit", return_value="Taxes are rounded\n"):
        output = memprom.get_stdout("review", "--interactive", stdin="a\nr\nNot so\ne\ny\ns\nq\n")

    memories = [tenant.reviewer.get_memory(result) for result in results]
    assert [memory["state"] for memory in memories] == [
        "Promoted",
        "Archived",
        "Promoted",
        "InReview",
        "InReview",
    ]
    assert (memories[1]["decisions"][0]["reason"], memories[2]["text"]) == ("Not so", "Taxes are rounded")
    assert output.endswith("approved: 2, rejected: 1, skipped: 1\n")


def test_scripted_review_requires_matching_hash_and_open_review(memprom, tenant):
    result = remember_project_fact(memprom, "Invoices are sent on Mondays")
    memory_id = result["memoryId"]

    assert "--hash" in memprom.get_error("review", "--approve", memory_id)
    assert "need --approve" in memprom.get_error("review", "--replaces", memory_id)
    assert "other content" in memprom.get_error("review", "--approve", memory_id, "--hash", "0" * 12)
    assert_success(tenant.reviewer.promote_memory(result))
    assert "no longer waits" in memprom.get_error("review", "--reject", memory_id, "--reason", "No")
    assert tenant.reviewer.get_memory(result)["state"] == "Promoted"


def test_output_escapes_terminal_control_characters(memprom, tenant):
    owner_ids = {"userId": "eve\x1b[31m\n", "projectId": "billing"}
    result = tenant.service.post_observation(
        make_fact(CONTROL_CHARACTER_TEXT, scope="Project", subject="\x1b[1m"), **owner_ids
    )
    query_arguments = ("Ships on Friday", "--project", "billing", "--include-observations")

    for command in [
        ("review",),
        ("show", result["memoryId"]),
        ("search", *query_arguments),
        ("why-not", "Ships on Friday"),
    ]:
        output = memprom.get_stdout(*command)
        assert r"\x1b[2J" in output and "\nforged" not in output
        assert output.replace("\n", "").isprintable()
    assert memprom.get_stdout("context", *query_arguments).replace("\n", "").isprintable()
    for output in (memprom.get_stdout("review", "--json"), memprom.get_stdout("export").splitlines()[1]):
        assert output.strip().isprintable()
        assert json.dumps(CONTROL_CHARACTER_TEXT) in json.dumps(json.loads(output))


def test_erase_supports_dry_run_confirmation_and_receipt(memprom, tenant):
    memprom.get_stdout("remember", "Ada likes tea", "--user", "ada")

    assert "memories: 1" in memprom.get_stdout("erase", "--user", "ada", "--dry-run", "--yes")
    assert "Nothing was erased" in memprom.get_error("erase", "--user", "ada", stdin="n\n")
    assert "--yes" in memprom.get_error("erase", "--user", "ada")
    assert "Nothing was erased" in memprom.get_error("erase", "--whole-tenant", stdin="y\n")
    assert "exactly one" in memprom.get_error("erase", "--user", "ada", "--whole-tenant", "--yes")
    assert tenant.service.search_texts("tea", userId="ada")

    assert "What remains elsewhere" in memprom.get_stdout("erase", "--user", "ada", stdin="y\n")
    (erasure,) = assert_success(tenant.admin.get("/erasures"))["items"]
    receipt = memprom.get_json("erase", "--receipt", erasure["erasureId"])
    assert (receipt["status"], receipt["counts"]["memories"]) == ("completed", 1)
    assert not tenant.service.search_texts("tea", userId="ada")


def test_skills_export_writes_directories_and_keeps_edits_unless_forced(memprom, tenant, tmp_path):
    tenant.put_settings(skillProposalThreshold=1)
    procedure = tenant.service.post_observation(make_procedure("Tag the release first"), userId="ada")
    tenant.service.send_feedback("success", procedure, userId="ada")

    memprom.get_stdout("skills", "export", tmp_path)

    (skill_path,) = tmp_path.glob("*/SKILL.md")
    assert validate(skill_path.parent) == []
    skill_path.write_text("Mine")
    assert ("kept" in memprom.get_stdout("skills", "export", tmp_path), skill_path.read_text()) == (
        True,
        "Mine",
    )
    memprom.get_stdout("skills", "export", tmp_path, "--force")
    assert "Tag the release first" in skill_path.read_text()


def test_url_and_token_connect_without_data_directory(memprom, tenant, tmp_path):
    remote_environment = {
        "MEMPROM_DATA_DIR": str(tmp_path / "none"),
        "MEMPROM_URL": tenant.runtime.url,
        "MEMPROM_TOKEN": get_token(tenant.make_user("ada")),
    }

    memprom.get_stdout("remember", "Ada likes tea", **remote_environment)

    assert "Ada likes tea" in memprom.get_stdout("search", "tea", **remote_environment)
    assert memprom.get_json("status", **remote_environment)["me"]["userId"] == "ada"
    assert "factory.memory.admin" in memprom.get_error("export", **remote_environment)
    assert "determines the tenant" in memprom.get_error("status", "--tenant", "other", **remote_environment)
    assert "get a new one" in memprom.get_error("status", **remote_environment | {"MEMPROM_TOKEN": "stale"})
    assert "needs a token" in memprom.get_error("status", **remote_environment | {"MEMPROM_TOKEN": None})
    local_status = memprom.get_json(
        "status", "--data-dir", memprom.env["MEMPROM_DATA_DIR"], **remote_environment
    )
    assert local_status["me"]["subject"] == "memprom-operator"


def test_client_credentials_are_exchanged_for_token(memprom, tenant):
    def handle_token_request(environ, start_response):
        is_authorized = environ["HTTP_AUTHORIZATION"] == f"Basic {b64encode(b'robot:sesame').decode()}"
        start_response("200 OK" if is_authorized else "400 Bad Request", [])
        response_body = (
            {"access_token": get_token(tenant.service)} if is_authorized else {"error": "invalid_client"}
        )
        return [json.dumps(response_body).encode()]

    with open_listener(0) as listener, start_http_server(handle_token_request, listener, 1):
        arguments = (
            "status",
            "--url",
            tenant.runtime.url,
            "--token-url",
            get_listener_url(listener),
            "--client-id",
            "robot",
        )

        assert memprom.get_json(*arguments, MEMPROM_CLIENT_SECRET="sesame")["me"]["subject"] == "backend"
        assert "invalid_client" in memprom.get_error(*arguments, MEMPROM_CLIENT_SECRET="wrong")
        assert "MEMPROM_CLIENT_SECRET" in memprom.get_error(*arguments)


def test_usage_error_prints_one_line_with_recovery_hint(memprom, tmp_path):
    for arguments, expected_hint in [
        (("status", "--data-dir", tmp_path / "typo"), "memprom serve"),
        (("remember", "Tea is free"), "--user"),
        (("remember", "Tea may be free", "--user", "ada", "--confidence", "0.1"), "confidence was too low"),
        (("search", "tea", "--as-of", "yesterday"), "asOf"),
        (("status", "--url", "http://127.0.0.1:port", "--token", "x"), "--url"),
        (("export", tmp_path / "typo" / "all.jsonl"), "does not exist"),
    ]:
        result = memprom(*arguments)
        assert (result.exit_code, result.stderr.count("\n"), expected_hint in result.stderr) == (
            1,
            1,
            True,
        ), result.stderr
    assert list(tmp_path.iterdir()) == []


def test_empty_option_value_is_rejected(memprom, tenant):
    remember_project_fact(memprom, "Invoices are sent on Mondays")

    for arguments in [
        ("erase", "--user", "", "--project", "billing", "--yes"),
        ("export", "--user", ""),
        ("status", "--url", ""),
        ("status", "--token", ""),
        ("sweep", "--deployment", ""),
    ]:
        assert "must not be empty" in memprom.get_error(*arguments)
    assert len(tenant.reviewer.list_memories()) == 1


def test_export_overwrites_file_only_with_force(memprom, tmp_path):
    (backup_path := tmp_path / "all.jsonl").write_text("The only backup")

    assert "--force" in memprom.get_error("export", backup_path)
    assert backup_path.read_text() == "The only backup"

    memprom.get_stdout("export", backup_path, "--force")
    assert ("memprom-end" in backup_path.read_text(), backup_path.stat().st_mode & 0o777) == (True, 0o600)
    assert list(tmp_path.iterdir()) == [backup_path]


@pytest.mark.parametrize("command", ["sweep", "verify", "reindex"])
def test_maintenance_command_rejects_ambiguous_target(memprom, command):
    assert "not both" in memprom.get_error(command, "--data-dir", "here", "--deployment", "main")
    for variable in ("MEMPROM_URL", "MEMPROM_DEPLOYMENT"):
        assert f"{variable} is set" in memprom.get_error(command, **{variable: "elsewhere"})


def test_token_command_warns_about_new_data_directory(memprom, tmp_path):
    command = ("token", "--tenant", "acme", "--scopes", "read")

    assert memprom(*command).stderr == ""
    assert "is new" in memprom(*command, "--data-dir", tmp_path / "typo").stderr


def test_closed_pipe_exits_without_error_output(memprom):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)

    result = subprocess.run(
        [MEMPROM_EXECUTABLE, "export"],
        stdout=write_descriptor,
        stderr=subprocess.PIPE,
        env=os.environ | memprom.env,
    )

    os.close(write_descriptor)
    assert (result.returncode, result.stderr) == (1, b"")


def test_cli_import_does_not_load_slow_dependencies():
    script = "import sys, memory_promotion.cli.main; print({'pydantic', 'httpx', 'boto3'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
