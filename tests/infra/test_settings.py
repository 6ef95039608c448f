"""Tests the validation and defaults of deployment settings."""

import pytest

from infra.tools import SETTINGS_DIRECTORY
from memory_promotion.cdk.deployment import Deployment, Models, load_deployment
from memory_promotion.domain.errors import SetupError

ISSUER_TOML = '[issuer]\nurl = "https://a.test"\njwks_url = "https://a.test/keys"\naudience = "a"\n'
PROFILE_ARN = "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.amazon.nova-micro-v1:0"
API_KEY_TOML = (
    '[models]\napi_key_secret_arn = "arn:aws:secretsmanager:us-east-1:123456789012:secret:key-AbCdEf"\n'
)
TWO_HOSTS_TOML = """model_url = "https://a.test/v1"
model_name = "chat"
embedder_url = "https://b.test/v1"
embedder_name = "vectors"
embedder_dimensions = 8
"""


def build_publisher_toml(source="agents", extra_lines=""):
    return f'[[publishers]]\nname = "{source.replace(".", "-")}"\nsource = "{source}"\n{extra_lines}\n'


@pytest.mark.parametrize(
    ("topology", "settings_toml", "expected_message"),
    [
        ("saas", "", "one of saas-default, hybrid, hybrid-compute, on-prem"),
        (None, "", "Pass -c topology=NAME"),
        ("saas-default", "size = ", "cannot be read"),
        ("saas-default", 'topology = "hybrid"', "is for the topology hybrid, not saas-default"),
        ("saas-default", "backup_day = 3", "backup_day: is not a known field"),
        ("saas-default", "backup_days = 36", "backup_days: Input should be less than or equal to 35"),
        ("saas-default", "tenant_requests_per_second = 1000", r"must be below requests_per_second \(1,000"),
        ("saas-default", 'name = "my-aws"', "Cognito's domains reject"),
        ("saas-default", 'tenant = "acme"', "saas-default takes no tenant"),
        ("saas-default", "[models]\nembedder_dimensions = 384", "256, 512 or 1024"),
        ("saas-default", '[models]\nmodel_url = "https://a.test"', "model_url needs model_name"),
        ("saas-default", '[models]\nembedder_url = "https://a.test"', "embedder_url needs embedder_name"),
        ("saas-default", '[models]\nmodel_name = "amazon.*"', "not the id of a Bedrock model"),
        ("saas-default", f'[models]\nmodel_name = "{PROFILE_ARN}"', "not the id of a Bedrock model"),
        ("saas-default", '[models]\nembedder_name = ""', "not the id of a Bedrock model"),
        ("saas-default", '[models]\nreranker_name = "local"', "reranker_name"),
        ("saas-default", '[models]\nreranker_name = "amazon.*"', "reranker_name"),
        ("saas-default", API_KEY_TOML, "so name one host"),
        ("saas-default", API_KEY_TOML + TWO_HOSTS_TOML, "so name one host"),
        ("saas-default", build_publisher_toml("factory.memory"), "the source factory.memory is reserved"),
        (
            "saas-default",
            build_publisher_toml() + build_publisher_toml(),
            "two publishers have the name agents",
        ),
        ("saas-default", build_publisher_toml(extra_lines='tenant = "*"'), r"publishers\[0\].tenant"),
        ("hybrid", 'tenant = "acme"\n' + ISSUER_TOML, "hybrid needs platform_bus_arn"),
        ("hybrid-compute", "", "hybrid-compute needs tenant_models"),
        ("on-prem", 'tenant = "acme"', "on-prem needs issuer"),
        (
            "on-prem",
            'tenant = "acme"\n' + ISSUER_TOML + build_publisher_toml(extra_lines='tenant = "globex"'),
            "another tenant",
        ),
        (
            "on-prem",
            'tenant = "acme"\n'
            + ISSUER_TOML
            + build_publisher_toml(extra_lines='principal = "arn:aws:iam::123456789012:root"'),
            "links to no other account",
        ),
    ],
)
def test_invalid_setting_is_named_in_error(tmp_path, topology, settings_toml, expected_message):
    (tmp_path / "settings.toml").write_text(settings_toml)

    with pytest.raises(SetupError, match=expected_message):
        load_deployment(topology, SETTINGS_DIRECTORY, str(tmp_path / "settings.toml"))


@pytest.mark.parametrize("topology", ["hybrid", "hybrid-compute", "on-prem"])
def test_example_values_are_rejected_for_deployment(topology):
    with pytest.raises(
        SetupError, match=f"{SETTINGS_DIRECTORY / topology}.toml still contains the example value"
    ):
        load_deployment(topology, SETTINGS_DIRECTORY, allow_examples=False)


def test_default_topology_needs_no_settings_changes():
    assert load_deployment("saas-default", SETTINGS_DIRECTORY, allow_examples=False).name == "main"


@pytest.mark.parametrize(
    ("settings", "expected_rate"),
    [
        ({}, 100),
        ({"requests_per_second": 5_000}, 500),
        ({"requests_per_second": 5}, 1),
        ({"tenant_requests_per_second": 400}, 400),
    ],
)
def test_tenant_rate_limit_defaults_to_share_of_gateway_rate(settings, expected_rate):
    assert Deployment(topology="saas-default", **settings).tenant_rate_limit == expected_rate


def test_default_model_depends_on_region():
    assert Models().resolve_model_name("eu-west-1") == "eu.amazon.nova-2-lite-v1:0"
    with pytest.raises(SetupError, match="that ap-south-1 offers"):
        Models().resolve_model_name("ap-south-1")
