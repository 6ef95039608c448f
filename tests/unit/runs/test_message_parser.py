"""Parsing of OpenAI, Anthropic, Converse and LangChain messages into turns."""

import pytest

from memory_promotion.domain.errors import InvalidInput
from memory_promotion.domain.runs.message_parser import read_messages

ARGUMENTS = {"city": "Oslo"}
LANGCHAIN_MESSAGES = [
    {"type": "human", "content": "Weather?"},
    {"type": "ai", "content": "", "tool_calls": [{"id": "c1", "name": "weather", "args": ARGUMENTS}]},
    {"type": "tool", "content": "Rain", "tool_call_id": "c1", "status": "success"},
]
MESSAGES_BY_FORMAT = {
    "openai": [
        {
            "role": "user",
            "content": [{"type": "text", "text": "Weather?"}, {"type": "image_url", "image_url": {}}],
        },
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "c1", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}],
        },
        {"role": "tool", "tool_call_id": "c1", "content": "Rain"},
    ],
    "openai responses": [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Weather?"}]},
        {
            "type": "function_call",
            "id": "fc_1",
            "call_id": "c1",
            "name": "weather",
            "arguments": '{"city": "Oslo"}',
        },
        {"type": "function_call_output", "call_id": "c1", "output": "Rain"},
        {"type": "reasoning", "id": "rs_1", "summary": []},
    ],
    "anthropic": [
        {"role": "user", "content": "Weather?"},
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Look it up."},
                {"type": "tool_use", "id": "c1", "name": "weather", "input": ARGUMENTS},
            ],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "Rain"}]},
    ],
    "converse": [
        {"role": "user", "content": [{"text": "Weather?"}, {"image": {"format": "png"}}]},
        {
            "role": "assistant",
            "content": [{"toolUse": {"toolUseId": "c1", "name": "weather", "input": ARGUMENTS}}],
        },
        {"role": "user", "content": [{"toolResult": {"toolUseId": "c1", "content": [{"text": "Rain"}]}}]},
    ],
    "langchain model_dump": LANGCHAIN_MESSAGES,
    "langchain messages_to_dict": [
        {"type": message["type"], "data": message} for message in LANGCHAIN_MESSAGES
    ],
    "langchain dumpd": [
        {"lc": 1, "type": "constructor", "kwargs": message} for message in LANGCHAIN_MESSAGES
    ],
}


@pytest.mark.parametrize("format_name", MESSAGES_BY_FORMAT)
def test_all_formats_produce_same_turns(format_name):
    turns = read_messages(MESSAGES_BY_FORMAT[format_name])

    assert [turn.model_dump(exclude_defaults=True, exclude={"is_success"}) for turn in turns] == [
        {"message": 0, "role": "user", "text": "Weather?"},
        {
            "message": 1,
            "role": "assistant",
            "calls": [{"call_id": "c1", "name": "weather", "arguments": '{"city": "Oslo"}'}],
        },
        {"message": 2, "role": "tool", "text": "Rain", "call_id": "c1"},
    ]


@pytest.mark.parametrize(
    ("message", "expected_field_path"),
    [
        ({"role": "narrator"}, "messages[0].role"),
        ({"role": ["user"]}, "messages[0].role"),
        ({"role": "user", "content": 7}, "messages[0].content"),
        ({"role": "assistant", "tool_calls": [7]}, "messages[0].tool_calls"),
    ],
)
def test_malformed_message_error_includes_field_path(message, expected_field_path):
    with pytest.raises(InvalidInput) as error_info:
        read_messages([message])
    assert error_info.value.field == expected_field_path


def summarize_turns(*messages):
    return [
        (
            turn.role,
            turn.text,
            *(f"{call.name}({call.arguments})" for call in turn.calls),
            *["error"] * turn.is_error,
        )
        for turn in read_messages(list(messages))
    ]


@pytest.mark.parametrize(
    ("message", "expected_turns"),
    [
        (
            {
                "role": "assistant",
                "tool_calls": [{"id": "1", "type": "custom", "custom": {"name": "sql", "input": "SELECT 1"}}],
            },
            [("assistant", "", "sql(SELECT 1)")],
        ),
        (
            {"type": "mcp_call", "id": "1", "name": "ask", "arguments": "{}", "error": "Down"},
            [("assistant", "", "ask({})"), ("tool", "Down", "error")],
        ),
        (
            {"type": "image_generation_call", "id": "1", "status": "completed", "result": "aW1hZ2U="},
            [("assistant", "", "image_generation()"), ("tool", "")],
        ),
        (
            {
                "role": "assistant",
                "content": [
                    {"type": "server_tool_use", "id": "1", "name": "web_search", "input": {}},
                    {
                        "type": "web_search_tool_result",
                        "tool_use_id": "1",
                        "content": {"type": "web_search_tool_result_error"},
                    },
                ],
            },
            [
                ("assistant", "", "web_search({})"),
                ("tool", '{"type": "web_search_tool_result_error"}', "error"),
            ],
        ),
        (
            {
                "type": "ai",
                "content": "",
                "additional_kwargs": {"function_call": {"name": "f", "arguments": "{}"}},
            },
            [("assistant", "", "f({})")],
        ),
        (
            {"type": "ai", "content": "", "invalid_tool_calls": [{"name": "f", "args": "{"}]},
            [("assistant", "", "f({)")],
        ),
        (
            {"type": "constructor", "id": ["langchain", "HumanMessage"], "kwargs": {"content": "Hi"}},
            [("user", "Hi")],
        ),
        ({"type": "remove", "id": "1", "content": ""}, []),
        ({"role": "tool", "content": {"degrees": 3}}, [("tool", '{"degrees": 3}')]),
        ({"role": "tool", "content": 0}, [("tool", "0")]),
        (
            {
                "role": "user",
                "content": [{"toolResult": {"status": "error", "content": [{"json": []}, {"image": {}}]}}],
            },
            [("tool", "[]", "error")],
        ),
    ],
)
def test_uncommon_message_formats_are_parsed(message, expected_turns):
    assert summarize_turns(message) == expected_turns


def test_attachments_are_excluded_from_user_text():
    content = [
        {"guardContent": {"text": {"text": "A page", "qualifiers": ["grounding_source"]}}},
        {"type": "text-plain", "text": "A file", "mime_type": "text/plain"},
        {"type": "document", "source": {"type": "text", "data": "A document"}},
        {"guardContent": {"text": {"text": "A question", "qualifiers": ["query"]}}},
    ]

    assert summarize_turns({"role": "user", "content": content}) == [("user", "A question")]
