"""Fixtures that run both chat adapters against a loopback model server."""

import pytest

from memory_promotion.adapters.models.bedrock import BedrockChat
from memory_promotion.adapters.models.openai import OpenAiChat
from memory_promotion.adapters.models.prompted import PromptedJudge, PromptedModel
from tests.support.models.servers import API_KEY, NOVA_MODEL_ID, run_model_server


@pytest.fixture(scope="session")
def shared_model_server():
    with run_model_server() as server:
        yield server


@pytest.fixture
def model_server(shared_model_server):
    shared_model_server.reset_state()
    yield shared_model_server
    assert shared_model_server.violations == []


@pytest.fixture(scope="session", params=["bedrock", "openai"])
def chat(request, shared_model_server):
    if request.param == "bedrock":
        return BedrockChat(shared_model_server.create_bedrock_client(), NOVA_MODEL_ID)
    return OpenAiChat(shared_model_server.openai_url, "some-model", API_KEY)


@pytest.fixture
def model(chat, model_server):
    return PromptedModel(chat)


@pytest.fixture
def judge(chat, model_server):
    return PromptedJudge(chat)
