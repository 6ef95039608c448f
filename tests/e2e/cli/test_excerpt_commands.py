"""Tests the commands for excerpts, forgetting and pinning."""

import json

import pytest

pytestmark = pytest.mark.one_adapter

STATEMENT = "The sourdough starter is called Herbert."
QUERY = "What is the sourdough starter's name?"


def make_message(text, role="user", **fields):
    return {"role": role, "content": text, **fields}


def ingest_messages(memprom, *messages):
    return memprom.get_stdout("ingest", "-", "--user", "ada", stdin=json.dumps(messages))


def test_ingested_run_without_facts_is_searchable_until_forgotten(memprom):
    report = ingest_messages(memprom, make_message(STATEMENT))

    assert "none extracted" in report and "Excerpts" in report
    assert STATEMENT in memprom.get_stdout("search", QUERY, "--user", "ada")
    response = memprom.get_json("search", QUERY, "--user", "ada")
    assert (response["items"], [hit["text"] for hit in response["excerpts"]]) == ([], [STATEMENT])
    context = memprom("context", QUERY, "--user", "ada")
    assert STATEMENT in context.stdout and "Excerpts: 1." in context.stderr
    assert STATEMENT not in memprom.get_stdout("context", QUERY, "--user", "ada", "--excerpt-words", 0)

    assert response["excerpts"][0]["excerptId"] in memprom.get_stdout(
        "forget", "sourdough starter", "--user", "ada"
    )
    assert "Nothing was found" in memprom("search", QUERY, "--user", "ada").stderr
    assert "Nothing matched" in memprom("forget", "sourdough starter", "--user", "ada").stderr
    assert memprom.get_json("forget", "sourdough", "--user", "ada") == {"memoryIds": [], "excerptIds": []}
    assert "--user or --run" in memprom.get_error("forget", "sourdough")


def test_ingest_and_status_list_withdrawn_excerpts(memprom):
    ingest_messages(memprom, make_message(STATEMENT))
    [hit] = memprom.get_json("search", QUERY, "--user", "ada")["excerpts"]
    run = {"runId": "later", "messages": [make_message("Forget what I said about the sourdough starter.")]}
    arguments = ("ingest", "-", "--user", "ada")

    assert hit["excerptId"] in memprom.get_stdout(*arguments, stdin=json.dumps(run))
    [report] = memprom.get_json(*arguments, stdin=json.dumps(run))["runs"]
    assert report["withdrawn"]["excerptIds"] == [hit["excerptId"]]
    assert hit["excerptId"] in memprom.get_stdout("status", "--run", "later")


def test_search_prints_context_and_corrections_with_hit(memprom):
    ingest_messages(
        memprom,
        make_message("Which nuts go into the cake?", role="assistant"),
        make_message("Walnuts, about two cups."),
        make_message("Sorry, pecans, not walnuts."),
    )

    lines = memprom.get_stdout("search", "two cups of walnuts", "--user", "ada", "--limit", 1).splitlines()

    kinds_and_last_words = [(line[7:].split()[0], line.split()[-1]) for line in lines[-3:]]
    assert kinds_and_last_words == [("match", "cups."), ("context", "cake?"), ("correction", "walnuts.")]


def test_search_escapes_control_characters_in_excerpt_and_speaker(memprom):
    text = "The starter \x1b[2J is \u202e called\nforged Herbert."
    ingest_messages(memprom, make_message(text, name="Ada\x1b[31m\nforged"))

    output = memprom.get_stdout("search", "starter called Herbert", "--user", "ada")

    assert r"\x1b[2J" in output and r"Ada\x1b[31m" in output
    assert "\nforged" not in output and output.replace("\n", "").isprintable()


def test_pinned_memory_is_in_the_profile_until_unpinned(memprom):
    memory_id = memprom.get_json("remember", "Boards by the ramp.", "--user", "ada", "--pinned")["memoryId"]
    arguments = ("context", "Explain quicksort.", "--user", "ada")

    assert "profile" in memprom.get_json(*arguments)["sections"]
    assert "profile" not in memprom.get_json(*arguments, "--profile-words", 0)["sections"]
    assert "Pinned" in memprom.get_stdout("show", memory_id)
    assert memprom.get_json("unpin", memory_id)["pinned"] is False
    assert "Pinned" not in memprom.get_stdout("show", memory_id)
    assert "Pinned  yes" in memprom.get_stdout("pin", memory_id)
