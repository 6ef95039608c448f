"""The Python client. It needs only httpx and pydantic."""

from memory_promotion.client.arguments import Observation
from memory_promotion.client.clients import AsyncClient, Client
from memory_promotion.client.errors import ServiceFault
from memory_promotion.client.prompts import cache_hit_rate, to_anthropic, to_converse, to_openai
from memory_promotion.client.publisher import NotPublished, Publisher
from memory_promotion.client.tokens import ClientCredentials
from memory_promotion.domain.context.sections import Context
from memory_promotion.domain.errors import (
    Conflict,
    Forbidden,
    InvalidInput,
    MemoryPromotionError,
    NotFound,
    SetupError,
    TooLarge,
    Unauthenticated,
    Unavailable,
)

__all__ = [
    "AsyncClient",
    "Client",
    "ClientCredentials",
    "Conflict",
    "Context",
    "Forbidden",
    "InvalidInput",
    "MemoryPromotionError",
    "NotFound",
    "NotPublished",
    "Observation",
    "Publisher",
    "ServiceFault",
    "SetupError",
    "TooLarge",
    "Unauthenticated",
    "Unavailable",
    "cache_hit_rate",
    "to_anthropic",
    "to_converse",
    "to_openai",
]
