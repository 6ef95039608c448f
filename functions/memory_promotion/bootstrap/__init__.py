"""The composition root, which selects and wires the adapters."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Protocol

from memory_promotion.adapters.aws.metrics import MetricEmitter
from memory_promotion.services.maintenance.recovery import Recovery
from memory_promotion.services.ports import Notifier, Ports
from memory_promotion.services.tenants.rate_limit import RateLimit

if TYPE_CHECKING:
    # Imported for type checking only: `cryptography` is slow to import, and only the authorizer needs it.
    from memory_promotion.adapters.tokens import TokenVerifier


def get_current_time() -> datetime:
    return datetime.now(UTC)


class Service(Protocol):
    """The dependencies of the handlers. A Lambda function builds only those that it uses."""

    @property
    def ports(self) -> Ports: ...
    @property
    def recovery(self) -> Recovery: ...
    @property
    def notifier(self) -> Notifier: ...
    @property
    def rate_limit(self) -> RateLimit: ...
    @property
    def token_verifier(self) -> TokenVerifier: ...
    @property
    def metrics(self) -> MetricEmitter | None: ...
    @property
    def clock(self) -> Callable[[], datetime]: ...

    def get_tenant_service(self, tenant_id: object) -> Service: ...
