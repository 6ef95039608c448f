"""Invalid input returns a problem document that names the field, and stores nothing."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.api.tenant import assert_success, make_fact, make_user_message

pytestmark = pytest.mark.one_adapter

TOMORROW = (datetime.now(UTC) + timedelta(hours=26)).isoformat()
VALID_BODY = {"runId": "r", "userId": "ada", "observations": [make_fact("Likes crème brûlée")]}


def assert_problem(tenant, response, status, field):
    assert (response.status_code, response.headers["Content-Type"]) == (status, "application/problem+json"), (
        response.text
    )
    assert response.json()["status"] == status
    assert response.json()["detail"].startswith(f"{field}: ")
    assert (
        tenant.reviewer.list_memories() == assert_success(tenant.reviewer.get("/rejections"))["items"] == []
    )
    assert tenant.reviewer.get("/runs/r").status_code == 404


def make_nested_object(depth):
    return {"a": make_nested_object(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    "fields",
    [
        *(
            fields
            for invalid_text in ("a\x00b", "a\ud800b")
            for fields in (
                {"text": invalid_text},
                {"subject": invalid_text},
                {"metadata": {invalid_text: 1}},
                {"metadata": {"a": [{"b": invalid_text}]}},
            )
        ),
        {"text": " \n"},
        {"text": 7},
        {"text": "語" * 2_667},
        {"class": "semantic fact"},
        {"scope": "User"},
        {"scope": "Project"},
        {"confidence": 70},
        {"confidence": True},
        {"confidence": float("nan")},
        {"occurredAt": TOMORROW},
        {"occurredAt": "2026-03-01T09:00:00"},
        {"occurredAt": "0001-01-01T00:00:00+01:00"},
        {"metadata": {"size": float("inf")}},
        {"metadata": make_nested_object(9)},
        {"metadata": {"blob": "x" * 4_000}},
        {"metadata": [1]},
        {"supersedes": "the last one"},
        {"userConfirmed": True},
        {"user_confirmed": True},
        {"trustTier": "SourceFact"},
    ],
    ids=lambda fields: ascii(fields).replace(TOMORROW, "tomorrow")[:50],
)
def test_one_invalid_observation_rejects_the_batch(tenant, fields):
    response = tenant.service.post(
        "/observations", runId="r", observations=[make_fact("Fine"), make_fact("Bad") | fields]
    )

    assert_problem(tenant, response, 422, f"observations[1].{next(iter(fields))}")
    assert response.json()["errors"][0]["field"] == f"observations[1].{next(iter(fields))}"


@pytest.mark.parametrize("field", ["runId", "userId", "projectId", "agentId"])
@pytest.mark.parametrize(
    "value", ["a\x00b", "a\udfffb", "", 7, "x" * 257], ids=lambda value: ascii(value)[:12]
)
def test_invalid_id_is_named_in_the_error_on_every_route(tenant, field, value):
    bodies = {
        "/observations": VALID_BODY,
        "/runs": {"runId": "r", "messages": [make_user_message("Hi")]},
        "/search": {"query": "tea"},
    }
    for path, body in bodies.items():
        assert_problem(tenant, tenant.service.post(path, **body | {field: value}), 422, field)


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/observations", VALID_BODY | {"observations": []}, "observations"),
        ("/observations", VALID_BODY | {"observations": [make_fact("x")] * 101}, "observations"),
        ("/observations", VALID_BODY | {"tenantId": "other"}, "tenantId"),
        ("/observations", {"observations": [make_fact("x")]}, "runId"),
        ("/runs", {"runId": "r", "messages": [{"content": "Hi"}]}, "messages[0].role"),
        ("/runs", {"runId": "r", "messages": ["Hi"]}, "messages[0]"),
        ("/runs", {"runId": "r", "messages": [make_user_message("Hi")], "scope": "User"}, "scope"),
        (
            "/runs",
            {"runId": "r", "messages": [make_user_message("Hi")], "occurredAt": TOMORROW},
            "occurredAt",
        ),
        ("/search", {"query": "a\x00"}, "query"),
        ("/search", {"query": "tea", "asOf": "2026-03-01T09:00:00-16:00"}, "asOf"),
        ("/search", {"query": "tea", "limit": 101}, "limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_body_field_is_named_in_the_error(tenant, path, body, field):
    assert_problem(tenant, tenant.service.post(path, **body), 422, field)


@pytest.mark.parametrize(
    ("content", "status"),
    [
        (b"", 400),
        (b"{'runId': 1}", 400),
        (b'"caf\xe9"', 400),
        (b"[" * 100_000, 422),
        (b"9" * 5_000, 400),
        (b"[]", 422),
        (b"null", 422),
    ],
    ids=lambda value: ascii(value)[:16],
)
def test_non_object_body_is_rejected(tenant, content, status):
    assert_problem(tenant, tenant.service.post_content("/observations", content), status, "body")


def test_oversized_body_returns_413(tenant):
    response = tenant.service.post("/runs", runId="r", messages=[make_user_message("x" * 4 * 2**20)])

    assert (response.status_code, "4 MiB" in response.json()["detail"]) == (413, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_body_is_parsed_despite_bom_crlf_utf16_and_form_content_type(tenant, encoding):
    encoded_body = json.dumps(VALID_BODY, indent=2, ensure_ascii=False).replace("\n", "\r\n").encode(encoding)

    assert_success(
        tenant.service.post_content("/observations", encoded_body, "application/x-www-form-urlencoded")
    )

    assert [memory["text"] for memory in tenant.reviewer.list_memories()] == ["Likes crème brûlée"]


@pytest.mark.parametrize(
    "params",
    [{"state": "Live"}, {"stat": "InReview"}, {"limit": 0}, {"cursor": "x"}, {"userId": "a\x00"}],
    ids=ascii,
)
def test_invalid_query_parameter_is_named_in_the_error(tenant, params):
    assert_problem(tenant, tenant.reviewer.get(**params), 422, next(iter(params)))


def test_invalid_path_or_method_returns_problem_document(tenant):
    assert_problem(tenant, tenant.reviewer.get("/not-an-id"), 404, "memoryId")
    assert_problem(tenant, tenant.reviewer.get("/runs/a%00b"), 422, "runId")
    assert tenant.reviewer.get("/a/b/c").json()["status"] == 404
    assert tenant.reviewer.post("/rejections").json()["status"] == 405


def test_user_confirmed_requires_confirm_scope(tenant):
    response = tenant.make_caller("write").post(
        "/observations", **VALID_BODY | {"observations": [make_fact("x", userConfirmed=True)]}
    )

    assert_problem(tenant, response, 403, "observations[0].userConfirmed")
