"""Tests model selection from the variables that `memprom serve` and the deployed functions share."""

import pytest

from memory_promotion.bootstrap.models import (
    choose_embedder,
    choose_model_and_judge,
    raise_bedrock_unavailable,
)
from memory_promotion.bootstrap.settings import ModelSettings, load_env_settings
from memory_promotion.domain.errors import SetupError, Unavailable
from tests.support.models.servers import API_KEY, UNAVAILABLE, run_model_server


@pytest.fixture
def settings_loader(monkeypatch):
    def load_settings(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"MEMPROM_{name}", value)
        return load_env_settings(ModelSettings)

    return load_settings


def test_configured_endpoint_is_used_without_fallback_during_outage(settings_loader):
    with run_model_server() as server:
        settings = settings_loader(MODEL_URL=server.openai_url, MODEL_NAME="chat", MODEL_API_KEY=API_KEY)
        model, judge = choose_model_and_judge(settings, raise_bedrock_unavailable)

        model.classify(["Billing uses Redis."])
        judge.support([("Billing uses Redis.", "Billing uses Redis.")])
        assert [call.model for call in server.chat_calls] == ["chat", "chat"]
        server.outage = UNAVAILABLE
        with pytest.raises(Unavailable):
            model.classify(["Billing uses Redis."])


@pytest.mark.parametrize(
    ("variables", "expected_message"),
    [
        ({"MODEL_NAME": "chat"}, "cannot call Bedrock"),
        ({"EMBEDDER_NAME": "e", "EMBEDDER_DIMENSIONS": "256"}, "cannot call Bedrock"),
        ({"MODEL_URL": "http://localhost/v1"}, "MEMPROM_MODEL_URL needs MEMPROM_MODEL_NAME"),
        (
            {"EMBEDDER_URL": "http://localhost/v1", "EMBEDDER_NAME": "e"},
            "MEMPROM_EMBEDDER_DIMENSIONS must be set together",
        ),
        ({"EMBEDDER_DIMENSIONS": "many"}, "MEMPROM_EMBEDDER_DIMENSIONS: Input should be a valid integer"),
    ],
    ids=str,
)
def test_incomplete_configuration_raises_error_without_api_key(settings_loader, variables, expected_message):
    with pytest.raises(SetupError, match=expected_message) as error_info:
        settings = settings_loader(**variables, MODEL_API_KEY=API_KEY)
        choose_model_and_judge(settings, raise_bedrock_unavailable)
        choose_embedder(settings, raise_bedrock_unavailable)

    assert API_KEY not in f"{error_info.value} {error_info.value.__context__}"
