"""Every field of every route has a limit, and no field value causes a server error."""

from dataclasses import replace
from math import inf

import pytest

from memory_promotion.domain.fields import MAX_BODY_BYTES, MAX_BODY_DEPTH
from memory_promotion.domain.identity import Permission
from memory_promotion.domain.parsing import format_field_path
from memory_promotion.wiring import ROUTES
from tests.support.api.samples import (
    build_minimal_value,
    build_sample,
    build_sample_with_value,
    get_request_schema,
    has_body,
    list_field_paths,
)
from tests.support.api.tenant import assert_success, make_fact, make_user_message

pytestmark = pytest.mark.one_adapter

# These have no maxItems: MAX_BODY_BYTES bounds `messages`, and a sighting's `quotes` have a byte limit.
INDIRECTLY_BOUNDED_FIELDS = {"messages", "quotes"}


@pytest.fixture
def caller(tenant):
    return tenant.make_caller(" ".join(Permission))


@pytest.fixture
def sample_values(tenant):
    """Sample values with an exported memory, so that a restore passes validation and queries the database."""
    tenant.make_user("ada").post_observation(make_fact("Likes tea", userConfirmed=True))
    return {"memories": assert_success(tenant.admin.post("/backups"))["items"]}


def make_nested_list(depth):
    return [make_nested_list(depth - 1)] if depth else 1


def list_all_fields():
    return [(route, keys, schema) for route in ROUTES for keys, schema in list_field_paths(route)]


def build_value_over_limit(route, name, schema, sample_values):
    if "maxLength" in schema:
        return "x" * (schema["maxLength"] + 1)
    if "maxItems" in schema:
        item = (
            sample_values[name][0]
            if name in sample_values
            else build_minimal_value(route, schema["items"], sample_values)
        )
        return [item] * (schema["maxItems"] + 1)
    if "maximum" in schema:
        return int(schema["maximum"]) + 1
    return schema.get("exclusiveMaximum") and int(schema["exclusiveMaximum"])


def test_every_field_declares_a_limit_and_is_named_in_the_error_when_exceeded(caller, sample_values):
    failures = []

    for route, keys, schema in list_all_fields():
        is_bounded = schema.keys() & {"enum", "const", "format", "pattern"} or INDIRECTLY_BOUNDED_FIELDS & {
            *keys
        }
        if is_bounded or schema.get("type") not in ("string", "array", "integer", "number"):
            continue
        if (value := build_value_over_limit(route, keys[-1], schema, sample_values)) is None:
            failures.append((route.key, keys, "give it a max_length or an upper bound"))
            continue
        response = build_sample_with_value(route, keys, value, sample_values).send_request(caller)
        error_fields = [error["field"] for error in response.json().get("errors", ())]
        if (response.status_code, error_fields) != (422, [format_field_path(keys)]):
            failures.append((route.key, keys, response.text[:200]))

    assert failures == []


def test_no_field_value_causes_a_server_error(caller, sample_values):
    unstorable_texts = ["a\x00", "a\ud800"]
    # The semicolon is a text that has no search term.
    edge_case_values = [
        *unstorable_texts,
        ";",
        -(10**400),
        float("nan"),
        *({text: text} for text in unstorable_texts),
    ]
    samples = [
        build_sample_with_value(route, keys, value, sample_values)
        for route, keys, _ in list_all_fields()
        for value in edge_case_values
    ]
    timestamp_fields = [
        (route, keys) for route, keys, schema in list_all_fields() if schema.get("format") == "date-time"
    ]
    for value in ("2026-03-01T09:00:00+23:59", "2026-03-01T09:00:00-15:59", "9999-12-31T23:59:59-01:00"):
        samples += [
            build_sample_with_value(route, keys, value, sample_values) for route, keys in timestamp_fields
        ]
    for route in ROUTES:
        base_sample = build_sample(route)
        samples += [replace(base_sample, fields=base_sample.fields | {name: 1}) for name in unstorable_texts]
        samples += [
            replace(base_sample, path_parameters={name: value})
            for name in base_sample.path_parameters
            for value in unstorable_texts
        ]

    failures = [
        (sample.route.key, ascii(sample)[-200:])
        for sample in samples
        if sample.send_request(caller).is_server_error
    ]

    assert failures == []


def test_many_invalid_items_in_one_field_produce_one_error(caller, sample_values):
    """The error count must be bounded, since each error uses about 100 times the memory of its input."""
    failures = []

    for route, keys, schema in [
        *list_all_fields(),
        *((body_route, (), get_request_schema(body_route)) for body_route in ROUTES),
    ]:
        if schema.get("type") == "array" and schema.get("maxItems", inf) > 2_000 / len(keys):
            invalid_value = [None] * 200
        elif schema.get("additionalProperties", True) is not True:
            invalid_value = dict.fromkeys(map(str, range(200)), 0)
        else:
            continue
        if (
            len(
                build_sample_with_value(route, keys, invalid_value, sample_values)
                .send_request(caller)
                .json()["errors"]
            )
            != 1
        ):
            failures.append((route.key, keys))

    assert failures == [], "make these fields fail_fast"


def test_every_body_has_size_and_depth_limits(caller):
    for route in filter(has_body, ROUTES):
        large_response, deep_response = (
            replace(build_sample(route), fields={"a": value}).send_request(caller)
            for value in ("x" * MAX_BODY_BYTES, make_nested_list(MAX_BODY_DEPTH))
        )

        assert (large_response.status_code, deep_response.status_code) == (413, 422), route.key
        assert deep_response.json()["detail"] == f"body: must be nested at most {MAX_BODY_DEPTH} deep"


def test_tool_result_nested_to_the_depth_limit_is_accepted(tenant):
    messages = [
        make_user_message("Fetch the tree"),
        {"role": "tool", "content": make_nested_list(MAX_BODY_DEPTH - 3)},
    ]

    assert tenant.service.process_run(messages, userId="ada")["status"] == "completed"
    assert_success(tenant.service.post("/context", query="tree", recentTurns=messages))
