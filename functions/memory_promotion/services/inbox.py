"""Validates an event's reference to an object in the inbox."""

from memory_promotion.domain.errors import InvalidInput
from memory_promotion.services.ports import Ports


def parse_inbox_key(ports: Ports, tenant_id: str, ref: str, field: str) -> str:
    key = ref.removeprefix(ports.inbox_url)
    # S3 treats `.` and `..` segments literally, but HTTP clients and proxies may resolve them.
    if not key.startswith(f"inbox/{tenant_id}/") or not {".", "..", ""}.isdisjoint(key.split("/")):
        raise InvalidInput(field, "must name an object under the tenant's inbox prefix", "outside_inbox")
    return key
