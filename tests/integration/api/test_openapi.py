"""openapi.json is up to date and matches the service's responses."""

import json
import re

import jsonschema
import pytest

from scripts.write_openapi import OPENAPI_PATH, render_openapi
from tests.support.api.tenant import make_fact


def test_published_document_is_up_to_date():
    is_current = OPENAPI_PATH.read_text("utf-8") == render_openapi()

    assert is_current, "openapi.json is out of date. Run: python scripts/write_openapi.py"


def test_every_reference_resolves():
    text = render_openapi()
    defined_references = {
        f"#/components/{component_type}/{name}"
        for component_type, components in json.loads(text)["components"].items()
        for name in components
    }

    assert set(re.findall(r'"\$ref": "(.*?)"', text)) <= defined_references


@pytest.mark.one_adapter
@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/observations", {"runId": "r", "observations": [make_fact("Likes rum")]}, "200"),
        ("/search", {"query": "tea", "explain": True}, "200"),
        ("/context", {"query": "tea", "explain": True}, "200"),
        ("/context", {"query": 5}, "422"),
    ],
)
def test_responses_match_their_schemas(tenant, path, body, status):
    document = json.loads(render_openapi())
    ada = tenant.make_user("ada")
    ada.post_observation(make_fact("Likes tea"))
    response_specs = document["paths"][f"/factory/memory{path}"]["post"]["responses"]

    response = ada.post(path, **body)

    content = response_specs.get(status, document["components"]["responses"]["Refusal"])["content"]
    assert response.status_code == int(status)
    jsonschema.validate(
        response.json(),
        content[response.headers["Content-Type"]]["schema"] | {"components": document["components"]},
    )
