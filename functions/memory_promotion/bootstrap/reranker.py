"""Chooses the reranker. Each adapter is imported only if it is chosen, as in `bootstrap.models`."""

from typing import TYPE_CHECKING

from botocore.config import Config

from memory_promotion.bootstrap.settings import ENV_PREFIX, ModelSettings
from memory_promotion.domain.errors import SetupError
from memory_promotion.services.ports import Reranker

if TYPE_CHECKING:
    from botocore.session import Session

LOCAL_RERANKER_NAME = "local"
# No retries: the request is waiting, and the database's order is a usable fallback.
_CLIENT_CONFIG = Config(
    connect_timeout=1, read_timeout=3, retries={"mode": "standard", "total_max_attempts": 1}
)


def choose_local_reranker(settings: ModelSettings) -> Reranker | None:
    if not settings.reranker_name:
        return None
    if settings.reranker_name != LOCAL_RERANKER_NAME:
        raise SetupError(
            f"{ENV_PREFIX}RERANKER_NAME is {settings.reranker_name!r}, but the local runtime cannot call "
            f"Bedrock. Set it to {LOCAL_RERANKER_NAME!r}, or unset it."
        )
    try:
        from memory_promotion.adapters.local_models.onnx_reranker import OnnxReranker
    except ModuleNotFoundError as error:
        raise SetupError(
            f"{ENV_PREFIX}RERANKER_NAME={LOCAL_RERANKER_NAME} requires the module {error.name!r}. "
            'Install the rerank extra: pip install ".[rerank]"'
        ) from error
    return OnnxReranker()


def choose_bedrock_reranker(settings: ModelSettings, session: Session) -> Reranker | None:
    if not settings.reranker_name:
        return None
    from memory_promotion.adapters.models.bedrock_reranker import BedrockReranker

    client = session.create_client("bedrock-agent-runtime", config=_CLIENT_CONFIG)
    return BedrockReranker(client, settings.reranker_name)
