"""Conversion of a context to each model provider's request format, and cache hit rates."""

from types import SimpleNamespace

import botocore.session
import pytest
from botocore.validate import validate_parameters

from memory_promotion.client import Context, cache_hit_rate, to_anthropic, to_converse, to_openai

CONVERSE_OPERATION = (
    botocore.session.get_session().get_service_model("bedrock-runtime").operation_model("Converse")
)


def make_context(prefix="Rules\n\n---\n\nMore"):
    return Context(
        prefix=prefix, suffix="Hi", recalled="", tokens=9, memory_ids=[], sections={}, degraded=False
    )


@pytest.mark.parametrize(
    ("options", "expected_cache_points"),
    [
        ({}, [{"type": "default"}]),
        ({"ttl": "1h"}, [{"type": "default", "ttl": "1h"}]),
        ({"cache": False}, []),
    ],
)
def test_converse_request_is_valid_and_caches_only_prefix(options, expected_cache_points):
    request = to_converse(make_context(), **options)

    validate_parameters({"modelId": "m", **request}, CONVERSE_OPERATION.input_shape)
    assert request["system"] == [
        {"text": make_context().prefix},
        *({"cachePoint": cache_point} for cache_point in expected_cache_points),
    ]
    assert request["messages"] == [{"role": "user", "content": [{"text": "Hi"}]}]


def test_anthropic_and_openai_requests_use_prefix_as_system_prompt():
    block = {"type": "text", "text": "Rules"}
    user_message = {"role": "user", "content": "Hi"}

    assert to_anthropic(make_context("Rules")) == {
        "system": [block | {"cache_control": {"type": "ephemeral"}}],
        "messages": [user_message],
    }
    assert to_openai(make_context("Rules")) == {
        "messages": [{"role": "system", "content": "Rules"}, user_message]
    }
    assert to_openai(make_context("Rules"), cache_breakpoint=True)["messages"][0]["content"] == [
        block | {"prompt_cache_breakpoint": {"mode": "explicit"}}
    ]


@pytest.mark.parametrize("render", [to_converse, to_anthropic, to_openai])
def test_empty_prefix_is_omitted_from_request(render):
    # Providers reject an empty text block.
    assert "system" not in str(render(make_context("")))


@pytest.mark.parametrize(
    "usage",
    [
        {"inputTokens": 100, "cacheReadInputTokens": 600, "cacheWriteInputTokens": 300, "totalTokens": 1_050},
        {"input_tokens": 100, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 300},
        SimpleNamespace(input_tokens=400, cache_read_input_tokens=600, cache_creation_input_tokens=None),
        {"prompt_tokens": 1_000, "prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 300}},
        {"input_tokens": 1_000, "input_tokens_details": SimpleNamespace(cached_tokens=600)},
        {"input_tokens": 1_000, "input_token_details": {"cache_read": 600, "cache_creation": 300}},
    ],
    ids=["Converse", "Anthropic", "Anthropic's object", "OpenAI Chat", "OpenAI Responses", "LangChain"],
)
def test_cache_hit_rate_is_equal_across_provider_usage_formats(usage):
    assert cache_hit_rate(usage) == cache_hit_rate({"usage": usage}) == 0.6


def test_cache_hit_rate_weights_by_tokens_and_rejects_unknown_format():
    cached_usage = {"inputTokens": 0, "cacheReadInputTokens": 100}
    uncached_usage = {"prompt_tokens": 300}

    assert [
        cache_hit_rate(cached_usage, uncached_usage),
        cache_hit_rate({"inputTokens": 0}),
        cache_hit_rate(),
    ] == [
        0.25,
        0,
        0,
    ]
    with pytest.raises(ValueError, match="Expected a response or usage"):
        cache_hit_rate({"choices": []})
