"""Error handling common to both chat adapters, and the behaviour specific to each."""

import subprocess
import sys
import threading
import traceback
from dataclasses import replace

import pytest

from memory_promotion.adapters.models import openai, prompted
from memory_promotion.adapters.models.bedrock import BedrockChat
from memory_promotion.adapters.models.openai import OpenAiChat
from memory_promotion.adapters.models.prompted import PromptedJudge, PromptedModel
from memory_promotion.domain.errors import ModelFault, SetupError, Unavailable
from memory_promotion.domain.memory import MemoryClass
from tests.support.models import servers
from tests.support.models.servers import API_KEY, NOVA_MODEL_ID, RawResponse, TextResponse, TruncatedResponse

MARKER = "the oolong marker"
TEMPORARY_LABEL_RESPONSE = {"answers": [{"index": 0, "label": "Temporary"}]}


def classify_marker(chat):
    return PromptedModel(chat).classify([MARKER])


def format_traceback(error):
    return "".join(traceback.format_exception(error))


def test_truncated_json_and_prose_are_retried_until_response_is_valid(chat, model_server):
    model_server.script_chats(
        TruncatedResponse(), TextResponse(f"Gladly! {MARKER}"), TEMPORARY_LABEL_RESPONSE
    )
    assert classify_marker(chat) == [MemoryClass.TEMPORARY]
    first_instructions, second_instructions, third_instructions = (
        call.instructions for call in model_server.chat_calls
    )
    assert "cut off" not in first_instructions
    assert "cut off" in second_instructions
    assert third_instructions != second_instructions
    assert MARKER not in third_instructions


@pytest.mark.parametrize(
    "response",
    [
        TruncatedResponse(),
        TruncatedResponse("content_filtered", "content_filter"),
        TruncatedResponse("guardrail_intervened", "tool_calls"),
        TextResponse(MARKER),
        TextResponse(""),
        TextResponse("[" * 100_000),
        [MARKER],
        {MARKER: MARKER},
        {"answers": [{"index": MARKER, "label": "Semantic"}]},
        {"answers": [{"index": 0, "label": MARKER}]},
    ],
    ids=lambda response: str(response)[:40],
)
def test_three_invalid_responses_raise_model_fault_without_quoting_text(chat, model_server, response):
    model_server.script_chats(*[response] * 3, TEMPORARY_LABEL_RESPONSE)
    with pytest.raises(ModelFault, match="3 unusable answers") as raised:
        classify_marker(chat)
    assert MARKER not in format_traceback(raised.value)


@pytest.mark.parametrize(
    "failure", [servers.THROTTLED, servers.UNAVAILABLE, servers.ACCESS_DENIED, servers.TIMED_OUT]
)
def test_outage_raises_unavailable_and_next_call_succeeds(chat, model_server, failure):
    model_server.outage = failure
    with pytest.raises(Unavailable) as raised:
        classify_marker(chat)
    assert MARKER not in str(raised.value)
    assert len(model_server.calls) == 1
    model_server.outage = None
    assert classify_marker(chat) == [MemoryClass.SEMANTIC]


def test_rejected_request_raises_model_fault_without_retry(chat, model_server):
    model_server.script_chats(servers.VALIDATION_FAILED)
    with pytest.raises(ModelFault, match="rejected") as raised:
        classify_marker(chat)
    assert MARKER not in format_traceback(raised.value)


def test_timeout_or_connection_failure_raises_unavailable(monkeypatch):
    monkeypatch.setattr(openai, "CHAT_TIMEOUT_SECONDS", 0.2)
    release_event = threading.Event()
    with servers.run_model_server() as server:
        server.outage = lambda call: release_event.wait(30) and servers.UNAVAILABLE
        chats = [
            BedrockChat(server.create_bedrock_client(read_timeout=0.2), NOVA_MODEL_ID),
            OpenAiChat(server.openai_url, "some-model", API_KEY),
        ]
        for chat in chats:
            with pytest.raises(Unavailable, match="ReadTimeout"):
                classify_marker(chat)
        release_event.set()
    for chat in chats:
        with pytest.raises(Unavailable, match="Connect"):
            classify_marker(chat)


@pytest.mark.parametrize(
    ("adapter_class", "prompt_name"),
    [
        (PromptedModel, prompt_name)
        for prompt_name in ("EXTRACTION_PROMPT", "MERGE_PROMPT", "CLASSIFICATION_PROMPT")
    ]
    + [(PromptedJudge, prompt_name) for prompt_name in ("SUPPORT_PROMPT", "RELATION_PROMPT")],
)
def test_version_changes_with_model_id_and_each_prompt(model_server, monkeypatch, adapter_class, prompt_name):
    def get_version(model_id):
        return adapter_class(BedrockChat(client, model_id)).version

    client = model_server.create_bedrock_client()
    prompt = getattr(prompted, prompt_name)
    versions = [get_version("a"), get_version("b")]
    assert get_version("a") == versions[0]
    for changed_fields in ({"task": f"{prompt.task}!"}, {"revision": prompt.revision + 1}):
        monkeypatch.setattr(prompted, prompt_name, replace(prompt, **changed_fields))
        versions.append(get_version("a"))
    assert len(set(versions)) == 4


class TestBedrock:
    @pytest.mark.parametrize(
        ("model_id", "temperature"),
        [
            (NOVA_MODEL_ID, 0),
            (f"arn:aws:bedrock:us-east-1:123456789012:inference-profile/{NOVA_MODEL_ID}", 0),
            ("us.anthropic.claude-haiku-5-5", None),
        ],
    )
    def test_temperature_is_sent_only_to_nova(self, model_server, model_id, temperature):
        classify_marker(BedrockChat(model_server.create_bedrock_client(), model_id))
        (call,) = model_server.chat_calls
        assert (call.model, call.body["inferenceConfig"].get("temperature")) == (model_id, temperature)

    def test_malformed_tool_call_is_retried(self, model_server):
        model_server.script_chats(servers.MALFORMED_TOOL_CALL, TEMPORARY_LABEL_RESPONSE)
        assert classify_marker(BedrockChat(model_server.create_bedrock_client(), NOVA_MODEL_ID)) == [
            MemoryClass.TEMPORARY
        ]

    def test_import_loads_no_httpx_numpy_or_boto3(self):
        imports = f"from {prompted.__package__} import bedrock, prompted, titan"
        script = f"import sys; {imports}; print({{'httpx', 'numpy', 'boto3'}} & set(sys.modules))"
        assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


class TestOpenAi:
    def test_invalid_api_key_raises_unavailable_without_quoting_it(self, model_server):
        with pytest.raises(Unavailable, match="401") as raised:
            classify_marker(OpenAiChat(model_server.openai_url, "some-model", API_KEY[::-1]))
        assert API_KEY[::-1] not in format_traceback(raised.value)

    def test_prompt_truncated_by_server_raises_model_fault(self, model_server):
        model_server.max_context_tokens = 4_096
        judge = PromptedJudge(OpenAiChat(model_server.openai_url, "some-model", API_KEY))
        assert judge.support([("tea", "tea " * 3_000)]) == ["stated"]
        with pytest.raises(ModelFault, match="context length"):
            judge.support([("tea", "tea " * 5_000)])

    def test_api_key_may_have_trailing_newline(self, model_server):
        assert classify_marker(OpenAiChat(model_server.openai_url, "m", f"{API_KEY}\n")) == [
            MemoryClass.SEMANTIC
        ]

    @pytest.mark.parametrize("key", ["oolong\nX-Other: 1", "oolongé"])
    def test_api_key_invalid_in_header_raises_setup_error(self, model_server, key):
        with pytest.raises(SetupError, match="API key") as raised:
            OpenAiChat(model_server.openai_url, "some-model", key)
        assert "oolong" not in str(raised.value)

    @pytest.mark.parametrize("url", ["", "127.0.0.1:9/v1", "http://", "http://127.0.0.1:port/v1"])
    def test_invalid_url_raises_setup_error(self, url):
        with pytest.raises(SetupError, match="URL"):
            OpenAiChat(url, "some-model", None)

    @pytest.mark.parametrize("body", [f"<html>{MARKER}</html>", '{"choices": []}'])
    def test_non_completion_response_raises_unavailable(self, model_server, body):
        model_server.script_chats(RawResponse(body))
        with pytest.raises(Unavailable, match="not in the form") as raised:
            classify_marker(OpenAiChat(model_server.openai_url, "some-model", API_KEY))
        assert MARKER not in format_traceback(raised.value)
