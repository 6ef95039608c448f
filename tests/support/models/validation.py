"""Validates requests as Bedrock and the OpenAI API do: by botocore's shapes and the documented rules."""

import re
from functools import cache

import botocore.session
from botocore.validate import ParamValidator
from jsonschema import Draft202012Validator

# A text's length in bytes is checked against this limit, since a token can be as short as one byte.
MAX_EMBEDDING_TOKENS = 8_192
_CHAT_FIELDS = {"model", "messages", "response_format", "max_completion_tokens", "seed", "store", "user"}
_STRICT_KEYWORDS = {"type", "properties", "required", "additionalProperties", "items", "enum", "description"}


class InvalidRequestError(Exception):
    pass


def require_condition(condition, message):
    if not condition:
        raise InvalidRequestError(message)


@cache
def get_operation_model(name):
    return botocore.session.Session().get_service_model("bedrock-runtime").operation_model(name)


def check_shape(value, shape):
    report = ParamValidator().validate(value, shape)
    require_condition(not report.has_errors(), report.generate_report())
    _check_constraints(value, shape)


def _check_constraints(value, shape):
    """Check enums, patterns and maximums, which botocore leaves to the service."""
    limits = shape.metadata
    if "max" in limits:
        size = value if isinstance(value, int | float) else len(value)
        require_condition(size <= limits["max"], f"{shape.name} exceeds its maximum of {limits['max']}")
    if shape.type_name == "string":
        require_condition(value in limits.get("enum", [value]), f"{shape.name} is not a value of its enum")
        require_condition(
            re.fullmatch(limits.get("pattern", "(?s).*"), value), f"{shape.name} does not match its pattern"
        )
    elif shape.type_name == "list":
        for item in value:
            _check_constraints(item, shape.member)
    elif shape.type_name == "structure" and not shape.is_document_type:
        for name, member in value.items():
            _check_constraints(member, shape.members[name])


def check_converse(model, body):
    check_shape({"modelId": model, **body}, get_operation_model("Converse").input_shape)
    roles = [message["role"] for message in body.get("messages", [])]
    require_condition(
        roles and roles == (["user", "assistant"] * len(roles))[: len(roles)], "roles must alternate"
    )
    blocks = [block for message in body["messages"] for block in message["content"]]
    require_condition(
        blocks and all(block.get("text", "x").strip() for block in blocks), "a text block is blank"
    )
    tools = {tool["toolSpec"]["name"]: tool["toolSpec"] for tool in body["toolConfig"]["tools"]}
    require_condition(body["toolConfig"]["toolChoice"]["tool"]["name"] in tools, "toolChoice names no tool")
    require_condition(
        re.search(r"amazon\.nova|anthropic\.|application-inference", model), "cannot force a tool"
    )
    for tool in tools.values():
        schema = tool["inputSchema"]["json"]
        Draft202012Validator.check_schema(schema)
        require_condition(schema.get("type") == "object", "a tool's input must be an object")
        if "amazon.nova" in model:
            require_condition(
                set(schema) <= {"type", "properties", "required"}, "unsupported top-level keyword"
            )
    inference = body.get("inferenceConfig", {})
    require_condition(
        "amazon.nova" not in model or inference.get("maxTokens", 0) <= 5_000, "maxTokens is too high"
    )
    require_condition(
        "anthropic." not in model or "temperature" not in inference, "temperature is not supported"
    )


def check_titan(model, body):
    require_condition(model == "amazon.titan-embed-text-v2:0", "the model identifier is invalid")
    require_condition(
        set(body) <= {"inputText", "dimensions", "normalize", "embeddingTypes"}, "extraneous key"
    )
    _check_embedding_input(body.get("inputText"))
    require_condition(body.get("dimensions", 1024) in (256, 512, 1024), "dimensions must be 256, 512 or 1024")
    require_condition(isinstance(body.get("normalize", True), bool), "normalize must be a boolean")


def check_completion(body):
    """Validate a completion `body` for a reasoning model, which rejects `temperature` and `max_tokens`."""
    require_condition(
        {"model", "messages"} <= set(body) <= _CHAT_FIELDS, "a parameter is missing or unsupported"
    )
    require_condition(body["messages"], "messages is empty")
    for message in body["messages"]:
        require_condition(message["role"] in ("system", "developer", "user", "assistant"), "unknown role")
        require_condition(isinstance(message["content"], str), "content must be a string")
    require_condition(body["response_format"]["type"] == "json_schema", "unknown response_format")
    json_schema = body["response_format"]["json_schema"]
    require_condition(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", json_schema["name"]), "invalid schema name")
    Draft202012Validator.check_schema(json_schema["schema"])
    require_condition(json_schema["schema"].get("type") == "object", "the root must be an object")
    if json_schema.get("strict"):
        _check_strict_schema(json_schema["schema"])


def _check_strict_schema(schema):
    require_condition(
        "type" in schema and set(schema) <= _STRICT_KEYWORDS, "unsupported keyword in a strict schema"
    )
    if schema["type"] == "object":
        require_condition(schema.get("additionalProperties") is False, "additionalProperties must be false")
        require_condition(
            set(schema.get("required", [])) == set(schema["properties"]), "every field must be required"
        )
        for field in schema["properties"].values():
            _check_strict_schema(field)
    elif schema["type"] == "array":
        _check_strict_schema(schema["items"])


def check_embeddings(body):
    fields = {"model", "input", "dimensions", "encoding_format", "user"}
    require_condition({"model", "input"} <= set(body) <= fields, "a parameter is missing or unsupported")
    require_condition(
        "dimensions" not in body or "text-embedding-3" in body["model"], "dimensions is not supported"
    )
    require_condition(body.get("encoding_format", "float") == "float", "only floats are served here")
    texts = body["input"]
    require_condition(
        isinstance(texts, list) and 1 <= len(texts) <= 2_048, "input must contain 1 to 2048 texts"
    )
    for text in texts:
        _check_embedding_input(text)
    require_condition(sum(len(text.encode()) for text in texts) <= 300_000, "too many tokens in one request")


def _check_embedding_input(text):
    require_condition(isinstance(text, str) and text, "the text must be a string that is not empty")
    require_condition(len(text.encode()) <= MAX_EMBEDDING_TOKENS, "too many input tokens")
