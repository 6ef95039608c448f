"""Selects the embedder, the language model and the judge. A configured model has no fallback.

Each adapter is imported only when it is selected: the Lambda bundle lacks the dependencies of the local
adapters, and importing the others would lengthen a cold start.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from botocore.config import Config
from pydantic import SecretStr

from memory_promotion.bootstrap.settings import ENV_PREFIX, ModelSettings
from memory_promotion.domain.errors import SetupError
from memory_promotion.services.ports import Embedder, Judge, LanguageModel, RuleBasedModel

if TYPE_CHECKING:
    from botocore.session import Session
    from mypy_boto3_bedrock_runtime import BedrockRuntimeClient

    from memory_promotion.adapters.models.chat import Chat

type BedrockClientFactory = Callable[[Config], BedrockRuntimeClient]

# A search request blocks on its embedding, so the embedder's `read_timeout` is short. The chat model's is
# long, because an extraction can generate a long response; its workflow step is also retried.
_EMBEDDING_CLIENT_CONFIG = Config(
    connect_timeout=2, read_timeout=5, retries={"mode": "standard", "total_max_attempts": 3}
)
_CHAT_CLIENT_CONFIG = Config(
    connect_timeout=2, read_timeout=120, retries={"mode": "standard", "total_max_attempts": 2}
)


def create_bedrock_client_factory(session: Session) -> BedrockClientFactory:
    return lambda config: cast(
        "BedrockRuntimeClient", session.create_client("bedrock-runtime", config=config)
    )


def raise_bedrock_unavailable(_: Config) -> BedrockRuntimeClient:
    raise SetupError(
        "The local runtime cannot call Bedrock. To use a named model, set its OpenAI-compatible "
        f"endpoint in {ENV_PREFIX}MODEL_URL or {ENV_PREFIX}EMBEDDER_URL."
    )


def choose_embedder(settings: ModelSettings, create_bedrock_client: BedrockClientFactory) -> Embedder:
    name = settings.embedder_name
    dimensions = settings.embedder_dimensions
    if not (name and dimensions):
        from memory_promotion.adapters.local_models.onnx_embedder import OnnxEmbedder

        return OnnxEmbedder()
    if settings.embedder_url:
        from memory_promotion.adapters.models.openai import OpenAiEmbedder

        return OpenAiEmbedder(
            settings.embedder_url, name, dimensions, _unwrap_secret(settings.embedder_api_key)
        )
    from memory_promotion.adapters.models.titan import TitanEmbedder

    return TitanEmbedder(create_bedrock_client(_EMBEDDING_CLIENT_CONFIG), name, dimensions)


def create_rule_based_model() -> RuleBasedModel:
    from memory_promotion.adapters.rules.model import RulesModel

    return RulesModel()


def choose_model_and_judge(
    settings: ModelSettings, create_bedrock_client: BedrockClientFactory
) -> tuple[LanguageModel, Judge]:
    if not settings.model_name:
        from memory_promotion.adapters.rules.judge import RulesJudge

        return create_rule_based_model(), RulesJudge()
    from memory_promotion.adapters.models.prompted import PromptedJudge, PromptedModel

    chat: Chat
    if settings.model_url:
        from memory_promotion.adapters.models.openai import OpenAiChat

        chat = OpenAiChat(settings.model_url, settings.model_name, _unwrap_secret(settings.model_api_key))
    else:
        from memory_promotion.adapters.models.bedrock import BedrockChat

        chat = BedrockChat(create_bedrock_client(_CHAT_CLIENT_CONFIG), settings.model_name)
    return PromptedModel(chat), PromptedJudge(chat)


def _unwrap_secret(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None
