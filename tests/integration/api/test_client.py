"""The Python client against the running service."""

import pkgutil
from importlib import import_module
from unittest.mock import patch
from uuid import uuid4

import httpx
import pytest
from pydantic import BaseModel

from memory_promotion import client as library
from memory_promotion.handlers import api
from memory_promotion.wiring import ROUTES
from tests.support import client_scenarios
from tests.support.api.clients import CLIENT_KINDS, get_token, open_client_factory
from tests.support.api.tenant import Tenant, make_user_message

pytestmark = pytest.mark.one_adapter


@pytest.fixture(params=CLIENT_KINDS)
def client_factory(request, runtime):
    with open_client_factory(request.param) as connect:
        yield lambda caller: connect(runtime.url, get_token(caller))


def test_every_route_has_a_working_client_method(client_factory, runtime, http, aws):
    called_routes = set()
    handle = api.handle

    def handle_and_record(event, *arguments):
        response = handle(event, *arguments)
        # The user-agent check excludes requests that a scenario sends without the client.
        if response["statusCode"] < 300 and event["headers"].get("user-agent") == "memory-promotion":
            called_routes.add(event["routeKey"])
        return response

    with patch.object(api, "handle", handle_and_record):
        for module_info in pkgutil.iter_modules(client_scenarios.__path__):
            import_module(f"{client_scenarios.__name__}.{module_info.name}").run_client_scenario(
                client_factory, Tenant(runtime, http, aws)
            )

    missing_routes = [route.key for route in ROUTES if route.key not in called_routes]
    assert missing_routes == [], (
        "add a method in client/operations, and use it in tests/support/client_scenarios"
    )


def test_error_responses_raise_typed_errors_that_name_the_cause(client_factory, tenant):
    ada = client_factory(tenant.make_user("ada", "p"))
    reviewer = client_factory(tenant.reviewer)
    stored_memory = ada.remember("Tax is due", scope="Project", project_id="p")

    for error_type, message_pattern, send_request in [
        (library.InvalidInput, r"^observations\[0\].confidence: ", lambda: ada.remember("x", confidence=2)),
        (library.InvalidInput, "^usrId: is not a known", lambda: ada.search("x", usr_id="ada")),
        (library.InvalidInput, "^query: .*surrogate", lambda: ada.search("\ud800")),
        (library.InvalidInput, "^memoryId: ", lambda: ada.memory("policies")),
        (library.InvalidInput, "^key: ", lambda: ada.policy("")),
        (library.InvalidInput, "userId", lambda: client_factory(tenant.service).remember("Whose is this?")),
        (
            library.InvalidInput,
            "userId",
            lambda: client_factory(tenant.service).submit_run([make_user_message("Whose?")]),
        ),
        (library.Forbidden, "^userId: ", lambda: ada.search("x", user_id="bob")),
        (library.NotFound, "^memoryId: ", lambda: ada.memory(uuid4())),
        (library.Conflict, "contentHash", lambda: reviewer.promote(stored_memory.memory_id, "stale")),
        (library.TooLarge, "4 MiB", lambda: ada.submit_run([{"role": "user", "content": "x" * 2**22}])),
    ]:
        with pytest.raises(error_type, match=message_pattern):
            send_request()


@pytest.mark.parametrize("key", ["a/b", "..", "a/../b", "100%", "%2F", "é ?#&+", "a/"])
def test_path_parameter_round_trips_special_characters(client_factory, tenant, key):
    ada = client_factory(tenant.make_user("ada"))

    assert ada.put_preference(key, "Tea").key == ada.preference(key).key == key


def test_retried_write_after_lost_response_is_stored_once(runtime, tenant):
    class ResponseDroppingTransport(httpx.HTTPTransport):
        has_dropped_response = False

        def handle_request(self, request):
            response = super().handle_request(request)
            if self.has_dropped_response:
                return response
            self.has_dropped_response = True
            response.close()
            raise httpx.ReadError("lost")

    with open_client_factory("sync", ResponseDroppingTransport()) as connect:
        ada = connect(runtime.api_url + "/", get_token(tenant.make_user("ada")))

        assert ada.remember("Likes tea").outcome == "provisional"
        assert [memory.reconfirmations for memory in ada.memories()] == [0]


def test_messages_accept_model_objects_and_images(client_factory, tenant):
    class Message(BaseModel):
        role: str
        content: list

    image = {"image": {"format": "png", "source": {"bytes": b"\x89PNG\xff"}}}
    turns = [
        Message(role="user", content=[{"text": "Look"}]),
        {"role": "user", "content": [image, {"text": "Here"}]},
    ]

    assert (
        client_factory(tenant.make_user("ada"))
        .context("Well?", recent_turns=turns)
        .sections["recentTurns"]
        .items
        == 2
    )
