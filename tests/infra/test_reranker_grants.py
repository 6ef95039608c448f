"""Tests that `models.reranker_name` sets its variable and grants reranking only to the API function."""

from tests.support.infra.templates import REGION
from tests.support.models.rerank_server import MODEL_ID


def test_only_api_function_can_rerank_with_configured_model(synthesizer):
    templates = synthesizer("saas-default", models={"reranker_name": MODEL_ID})
    api_role = templates.get_role_policy("api")
    arn_prefix = f"arn:aws:bedrock:{REGION}::foundation-model"

    assert templates.get_environment("api")["MEMPROM_RERANKER_NAME"] == MODEL_ID
    assert api_role.is_allowed("bedrock:Rerank", "*")
    assert api_role.is_allowed("bedrock:InvokeModel", f"{arn_prefix}/{MODEL_ID}")
    assert not api_role.is_allowed("bedrock:InvokeModel", f"{arn_prefix}/cohere.rerank-v3-5:0")
    assert not templates.get_role_policy("run_steps").is_allowed("bedrock:Rerank", "*")


def test_default_deployment_has_no_reranker(synthesizer):
    templates = synthesizer("saas-default")

    assert "MEMPROM_RERANKER_NAME" not in templates.get_environment("api")
    assert not templates.get_role_policy("api").is_allowed("bedrock:Rerank", "*")
