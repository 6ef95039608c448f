"""API Gateway matches /policies/history as /{memoryId}/history. The API function corrects that."""

import json

import pytest

from memory_promotion.domain.identity import Principal
from memory_promotion.handlers import api
from memory_promotion.wiring import BASE_PATH
from tests.support.api.tenant import assert_success, make_fact

pytestmark = pytest.mark.one_adapter


def call_history_route(tenant, first_segment, permission):
    principal = Principal(tenant_id=tenant.id, subject="ada", user_id="ada", permissions=[permission])
    authorizer = {"lambda": {"principal": principal.model_dump_json()}}
    event = {
        "routeKey": f"GET {BASE_PATH}/{{memoryId}}/history",
        "pathParameters": {"memoryId": first_segment},
        "requestContext": {"http": {"method": "GET"}, "stage": "$default", "authorizer": authorizer},
    }
    response = api.handle(event, None, tenant.runtime.service)
    return response["statusCode"], json.loads(response["body"])


def test_key_named_history_is_dispatched_to_its_route_with_that_routes_scopes(tenant):
    ada = tenant.make_user("ada")
    assert_success(tenant.admin.put("/policies/history", text="Cite sources."))
    assert_success(ada.put("/preferences/history", text="Prefers Roman history."))
    memory_id = ada.post_observation(make_fact("Lives in Oslo."), runId="history")["memoryId"]

    for first_segment in ("policies", "preferences", "runs", memory_id):
        expected = assert_success(ada.get(f"/{first_segment}/history"))
        assert call_history_route(tenant, first_segment, "read") == (200, expected)
    assert call_history_route(tenant, "policies", "admin")[0] == 200
    assert call_history_route(tenant, memory_id, "admin")[0] == 403
    assert call_history_route(tenant, "erasures", "read")[0] == 403
