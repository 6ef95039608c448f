"""Generates openapi.json from the service's routes: python scripts/write_openapi.py"""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_type_hints

from memory_promotion.handlers.error_responses import PROBLEM_CONTENT_TYPE
from memory_promotion.handlers.resolver import Resolver, import_route_handler
from memory_promotion.schemas.common import Problem
from memory_promotion.wiring import ROUTES, Route

OPENAPI_PATH = Path(__file__).parent.parent / "openapi.json"

_SCHEMA_REF_PREFIX = "#/components/schemas/"
_ERROR_RESPONSE = {
    "description": "A refusal or a failure, as an RFC 9457 problem.",
    "content": {PROBLEM_CONTENT_TYPE: {"schema": {"$ref": _SCHEMA_REF_PREFIX + "Problem"}}},
}


def render_openapi() -> str:
    """Return the OpenAPI document as JSON, with each route's scopes.

    Powertools' error responses, which the service never sends, are replaced with `_ERROR_RESPONSE`.
    """
    api = json.loads(Resolver().get_openapi_json_schema())
    api["info"] = {"title": "Memory Promotion", "version": version("memory-promotion")}
    paths: dict[str, Any] = {}
    for route in ROUTES:
        path = route.full_path.replace("+}", "}")
        method = route.method.lower()
        operation = api["paths"][path][method]
        _add_query_schemas(route, operation, api["components"]["schemas"])
        paths.setdefault(path, {})[method] = operation | {
            "tags": [route.tag],
            "security": [{"token": [permission.scope]} for permission in route.permissions],
            "responses": {
                str(route.status): operation["responses"][str(route.status)],
                "default": {"$ref": "#/components/responses/Refusal"},
            },
        }
    problem_schema = Problem.model_json_schema(ref_template=_SCHEMA_REF_PREFIX + "{model}")
    schemas = api["components"]["schemas"] | problem_schema.pop("$defs") | {"Problem": problem_schema}
    api["paths"] = paths
    api["components"] = {
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}},
        "responses": {"Refusal": _ERROR_RESPONSE},
        "schemas": _filter_referenced_schemas(schemas, [paths, _ERROR_RESPONSE]),
    }
    return json.dumps(api, indent=1, ensure_ascii=False, sort_keys=True) + "\n"


def _add_query_schemas(route: Route, operation: dict[str, Any], schemas: dict[str, Any]) -> None:
    """Add the bounds and defaults of query parameters, which Powertools omits."""
    for parameter in operation.get("parameters", ()):
        if parameter["in"] != "query":
            continue
        query_model = get_type_hints(import_route_handler(route))["query"]
        query_schema = query_model.model_json_schema(ref_template=_SCHEMA_REF_PREFIX + "{model}")
        schemas.update(query_schema.get("$defs", {}))
        field_schema = query_schema["properties"][parameter["name"]]
        parameter["schema"] = {name: value for name, value in field_schema.items() if value is not None}


def _filter_referenced_schemas(schemas: dict[str, Any], roots: list[Any]) -> dict[str, Any]:
    """Return the schemas that `roots` reference, directly or indirectly."""
    referenced_schemas: dict[str, Any] = {}
    while True:
        text = json.dumps([roots, referenced_schemas])
        next_schemas = {
            name: schema for name, schema in schemas.items() if f'"{_SCHEMA_REF_PREFIX}{name}"' in text
        }
        if next_schemas.keys() == referenced_schemas.keys():
            return referenced_schemas
        referenced_schemas = next_schemas


if __name__ == "__main__":
    OPENAPI_PATH.write_text(render_openapi(), "utf-8")
