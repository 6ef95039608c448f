"""Tests `memprom ingest`, and `memprom import` without `--restore`."""

import json
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import pytest

from memory_promotion.cli.files import batch_upload
from memory_promotion.domain.errors import StorageFault
from memory_promotion.services.promotion import observations
from tests.support.api.tenant import make_episode, make_fact, make_user_message

pytestmark = pytest.mark.one_adapter

RUNS = [
    {"userId": "ada", "messages": [make_user_message("Remember that my boat is called Zoë")]},
    {"userId": "7", "messages": [make_user_message("I live in Rome")]},
]
MEM0_EXPORT = {
    "results": [
        {
            "id": "7f0c1c0e-52c3-4a53-9d0b-0d8a3f1c2b11",
            "memory": "Is allergic to nuts",
            "hash": "0b1f",
            "metadata": {"topic": "food"},
            "created_at": "2025-03-01T09:00:00.120000-08:00",
            "updated_at": None,
            "user_id": "ada",
            "run_id": "chat",
        },
        {"id": "2", "memory": "Plays the oboe", "metadata": None, "user_id": "bob", "run_id": "chat"},
        {"id": "3", "memory": "Is in Oslo this week", "user_id": "ada", "expiration_date": "2025-03-08"},
        {"id": "4", "memory": "The password is Tr0ub4dor&3xyz", "user_id": "ada"},
    ]
}


def format_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def write_input_file(tmp_path, content):
    path = tmp_path / "saved.json"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def test_ingest_deduplicates_runs_across_file_formats(memprom, tenant, tmp_path):
    expected_report = memprom.get_json("ingest", write_input_file(tmp_path, format_lines(RUNS)))
    snake_case_runs = [
        {"user_id": "ada", "agent_id": None, "messages": RUNS[0]["messages"]},
        RUNS[1] | {"userId": 7},
    ]

    for content in [
        json.dumps(RUNS),
        json.dumps({"runs": RUNS, "count": 2}, indent=2),
        "\n".join(json.dumps(run, indent=2) for run in RUNS),
        "\ufeff" + format_lines(RUNS).replace("\n", "\r\n\r\n"),
        format_lines(RUNS).encode("utf-16"),
        format_lines(snake_case_runs).strip(),
        format_lines([RUNS[0] | {"projectId": float("nan")}, RUNS[1] | {"userId": 7.0}]),
    ]:
        assert memprom.get_json("ingest", write_input_file(tmp_path, content)) == expected_report
    assert memprom.get_json("ingest", "-", stdin=format_lines(RUNS)) == expected_report

    assert [run["status"] for run in expected_report["runs"]] == ["completed"] * 2
    assert any("Zoë" in text for text in tenant.service.search_texts("boat", userId="ada"))
    assert {memory["reconfirmations"] for memory in tenant.reviewer.list_memories()} == {0}
    assert "completed" in memprom.get_stdout("status", "--run", expected_report["runs"][0]["runId"])


def test_ingest_reads_message_list_as_one_run(memprom, tmp_path):
    messages = [make_user_message("Hello"), {"role": "assistant", "content": "Hello"}]

    for content, expected_run_count in [
        (json.dumps(messages), 1),
        (format_lines(messages), 1),
        (format_lines([messages, messages]), 2),
        (json.dumps([messages] * 3), 3),
    ]:
        assert memprom.get_json(
            "ingest", write_input_file(tmp_path, content), "--user", "ada", "--dry-run"
        ) == {"records": expected_run_count}


def test_invalid_file_reports_line_and_cause_and_sends_nothing(memprom, tenant, tmp_path):
    valid_lines = format_lines(RUNS)
    for content, expected_message in [
        (valid_lines + valid_lines[:30], "line 3: the file ends in the middle"),
        (valid_lines + "{'userId': 'ada'}\n" + valid_lines, "line 3: is not JSON: Expecting property name"),
        (json.dumps(RUNS, indent=1)[:-2], "truncated"),
        (valid_lines.encode() + valid_lines.encode("cp1252"), "line 3: is not UTF-8"),
        (valid_lines * 2_000 + "Done.\n", "line 4001: is not JSON"),
        (valid_lines + '{"userId": "a", "userId": "b"}', 'line 3: has the key "userId" twice'),
        (valid_lines + format_lines([{"messages": [make_user_message("Hi")]}]), "line 3: userId: is missing"),
        (valid_lines + format_lines([{"userId": "ada"}]), "line 3: messages: is required"),
        (valid_lines + format_lines([RUNS[0] | {"messages": [{"role": "bot"}]}]), "line 3: messages[0].role"),
        (
            valid_lines + format_lines([RUNS[0] | {"occurredAt": "2026-03-01 09:00"}]),
            "line 3: occurredAt: needs a time",
        ),
        (format_lines([make_user_message("Hi") | {"user_id": "ada"}]), "line 1: user_id: belongs to a run"),
        (json.dumps({"runs": [{"userId": "ada"}]}, indent=1), "line 3, item 1: messages"),
        ("\n", "the file is empty"),
        (
            valid_lines + format_lines([RUNS[0] | {"userId": "ada "}]),
            "line 3: userId: begins or ends with a space",
        ),
        (valid_lines + '{"outcome": Infinity}', "line 3: holds Infinity"),
        ("[" * 100_000, "nested too deeply"),
    ]:
        error = memprom.get_error("ingest", write_input_file(tmp_path, content))
        assert "saved.json, line" in error and expected_message in error
    assert tenant.read_artifacts() == {}


def test_ignored_fields_are_reported(memprom, tmp_path):
    result = memprom(
        "ingest", write_input_file(tmp_path, format_lines([RUNS[0] | {"outcom": "failure"}])), "--dry-run"
    )

    assert "not read: outcom" in result.stderr


def test_nested_owner_field_is_reported(memprom, tmp_path):
    record = {"messages": [make_user_message("Hello")], "metadata": {"user_id": "ada"}}

    result = memprom("ingest", write_input_file(tmp_path, format_lines([record])), "--dry-run")

    assert "Owners are read from metadata.user_id." in result.stderr


def test_mem0_import_passes_gate_and_is_idempotent(memprom, tenant, tmp_path):
    first_report = memprom.get_json("import", write_input_file(tmp_path, json.dumps(MEM0_EXPORT, indent=2)))
    second_report = memprom.get_json(
        "import",
        write_input_file(
            tmp_path, format_lines(MEM0_EXPORT["results"]).replace("09:00:00.120000-08", "17:00:00.12+00")
        ),
    )

    expected = {"provisional": 2, "left out (expired)": 1, "rejected (credential)": 1}
    assert first_report["outcomes"] == second_report["outcomes"] == expected
    assert second_report["turnedDown"][0]["where"].endswith("line 4")
    (memory,) = tenant.service.search_memories("allergies", userId="ada")
    assert (memory["occurredAt"], memory["reconfirmations"]) == ("2025-03-01T17:00:00.120000Z", 0)
    assert memory["metadata"] == {
        "topic": "food",
        "importedId": MEM0_EXPORT["results"][0]["id"],
        "importedRunId": "chat",
    }


def test_edited_files_do_not_restore_erased_user(memprom, tenant, tmp_path):
    memories = [
        {"memory": "Is allergic to nuts", "user_id": "ada"},
        {"memory": "Plays the oboe", "user_id": "ada", "created_at": "2025-03-01T09:00:00Z"},
    ]
    messages = [make_user_message("I live in Rome")]
    memprom.get_stdout("import", write_input_file(tmp_path, format_lines(memories)))
    memprom.get_stdout("ingest", write_input_file(tmp_path, format_lines(messages)), "--user", "ada")
    tenant.erase_data(userId="ada")
    memories += [
        {"memory": "Owns a kayak", "user_id": "ada", "created_at": datetime.now(UTC).isoformat()},
        {"memory": "Owns a canoe", "user_id": "ben"},
    ]

    import_report = memprom.get_json("import", write_input_file(tmp_path, format_lines(memories)))
    ingest_report = memprom.get_json(
        "ingest",
        write_input_file(tmp_path, format_lines([*messages, make_user_message("Thanks")])),
        "--user",
        "ada",
    )

    assert import_report["outcomes"] == {"rejected (erased)": 2, "provisional": 2}
    assert ingest_report["outcomes"] == {"rejected (erased)": 1}
    assert {memory["text"] for memory in tenant.reviewer.list_memories()} == {"Owns a kayak", "Owns a canoe"}


def test_edited_files_do_not_restore_erased_memory(memprom, tenant, tmp_path):
    memories = [{"memory": text, "user_id": "ada"} for text in ("Is allergic to nuts", "Plays the oboe")]
    messages = [make_user_message("I live in Rome."), make_user_message("I work at Initech.")]
    memprom.get_stdout("import", write_input_file(tmp_path, format_lines(memories)))
    memprom.get_stdout("ingest", write_input_file(tmp_path, format_lines(messages)), "--user", "ada")
    facts = tenant.reviewer.list_memories(**{"class": "Semantic"})
    tenant.erase_data(
        memoryIds=[
            memory["memoryId"] for memory in facts if "nuts" in memory["text"] or "Rome" in memory["text"]
        ]
    )
    memories += [{"memory": "Owns a kayak", "user_id": "ada"}, memories[0] | {"user_id": "ben"}]

    import_report = memprom.get_json("import", write_input_file(tmp_path, format_lines(memories)))
    memprom.get_stdout(
        "ingest",
        write_input_file(tmp_path, format_lines([*messages, make_user_message("I am vegan.")])),
        "--user",
        "ada",
    )

    assert import_report["outcomes"]["rejected (erased)"] == 1
    assert "Rome" not in memprom.get_stdout("export")
    assert tenant.make_user("ben").search_texts("nuts") == ["Is allergic to nuts"]
    search_output = str(tenant.make_user("ada").search_texts("about me, nuts", limit=50))
    assert [word in search_output for word in ("nuts", "oboe", "kayak", "vegan")] == [False, True, True, True]


def test_import_keeps_future_expiration_date(memprom, tenant, tmp_path, clock):
    today = datetime.now(UTC).date()
    days_by_text = {"Is on a trial plan": 3, "Has a parking permit": 400}
    records = [
        {"memory": text, "user_id": "ada", "expiration_date": str(today + timedelta(days=days))}
        for text, days in days_by_text.items()
    ]

    memprom.get_stdout("import", write_input_file(tmp_path, format_lines(records)))

    assert {memory["text"]: memory["expiresAt"] for memory in tenant.reviewer.list_memories()} == {
        text: f"{today + timedelta(days=days + 1)}T00:00:00Z" for text, days in days_by_text.items()
    }
    clock.offset = timedelta(days=5)
    assert "Is on a trial plan" not in tenant.service.search_texts("trial plan", userId="ada")
    tenant.service.post_observation(make_fact("Is on a trial plan"), userId="ada")
    assert "Is on a trial plan" in tenant.service.search_texts("trial plan", userId="ada")


def test_ingest_rejects_other_users_records_before_sending(memprom, tenant, tmp_path):
    token = tenant.make_user("ada").headers["Authorization"].removeprefix("Bearer ")

    error = memprom.get_error("ingest", write_input_file(tmp_path, format_lines(RUNS)), MEMPROM_TOKEN=token)

    assert "line 2: userId: the token is bound to another" in error
    assert tenant.read_artifacts() == {}


def test_import_warns_about_paginated_mem0_export(memprom, tmp_path):
    page_path = write_input_file(
        tmp_path, json.dumps(MEM0_EXPORT | {"count": 900, "next": "/v2/memories/?page=2"})
    )

    assert "one page of several" in memprom("import", page_path, "--dry-run").stderr


def test_import_preserves_order_across_batches(memprom, tenant, tmp_path, disabled_event_capture):
    slot_fields = {"subject": "Ada", "predicate": "home", "cardinality": "one"}
    records = [make_episode(f"Sailed leg {number}", userId=f"u{number % 2}") for number in range(220)]
    records = [
        make_fact("Lives in Paris", userId="u0", **slot_fields),
        *records,
        make_fact("Lives in Rome", userId="u0", **slot_fields),
    ]

    outcomes = memprom.get_json("import", write_input_file(tmp_path, format_lines(records)))["outcomes"]

    assert outcomes == {"promoted": 220, "provisional": 2}
    assert tenant.service.search_texts("Where does Ada live?", userId="u0", classes=["Semantic"]) == [
        "Lives in Rome"
    ]


def test_interrupted_import_resumes_at_failed_batch(memprom, tenant, tmp_path, disabled_event_capture):
    path = write_input_file(
        tmp_path, format_lines(make_episode(f"Sailed leg {number}", userId="ada") for number in range(25))
    )
    submit_observations = observations.submit_observations
    batch_sizes = []

    def fail_second_batch(ports, principal, request):
        batch_sizes.append(len(request.observations))
        if len(batch_sizes) == 2:
            raise StorageFault("The disk is full.")
        return submit_observations(ports, principal, request)

    with (
        patch.object(observations, "submit_observations", fail_second_batch),
        patch.object(batch_upload, "MAX_BATCH_SIZE", 10),
    ):
        assert memprom("import", path).exit_code == 1
        assert memprom.get_json("import", path)["outcomes"] == {"promoted": 25}

    assert batch_sizes == [10, 10, 10, 5]
    assert [memory["reconfirmations"] for memory in tenant.reviewer.list_memories()] == [0] * 25


def test_import_of_export_drops_approvals_and_rejects_erased_data(memprom, other_memprom, tenant, tmp_path):
    tenant.reviewer.promote_memory(
        tenant.service.post_observation(make_fact("Invoices go out monthly"), projectId="billing")
    )
    tenant.reviewer.apply_action(
        "revoke", tenant.service.post_observation(make_fact("Ada likes coffee"), userId="ada")
    )
    tenant.service.post_observation(make_fact("Ada likes tea", userConfirmed=True), userId="ada")
    memprom.get_stdout("export", path := tmp_path / "all.jsonl")
    tenant.erase_data(userId="ada")

    assert other_memprom.get_json("import", path)["outcomes"] == {
        "in_review": 1,
        "provisional": 1,
        "left out (revoked)": 1,
    }
    assert memprom.get_json("import", path)["outcomes"]["rejected (erased)"] == 1
    assert tenant.service.search_texts("tea", userId="ada") == []
