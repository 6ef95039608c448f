"""Client methods for tenant settings and consent."""

from collections.abc import Mapping
from typing import Any

from pydantic.alias_generators import to_camel

from memory_promotion.client.arguments import (
    VerbatimFields,
)
from memory_promotion.client.base_client import BaseClient
from memory_promotion.client.sans_io import Operation, Steps
from memory_promotion.domain.settings import TenantSettings
from memory_promotion.schemas.tenants import Consents


class TenantOperations(BaseClient):
    @Operation
    def settings(self) -> Steps[TenantSettings]:
        """Return the tenant's effective settings, including defaults."""
        return self._call_api(TenantSettings, "GET", "/settings", {})

    @Operation
    def put_settings(
        self,
        /,
        *,
        projects: Mapping[str, Mapping[str, Any] | None] | None = None,
        **changes: bool | float | str | None,
    ) -> Steps[TenantSettings]:
        """Update the settings in `changes`. `None` resets a setting, or all settings of a project."""
        project_settings = {
            project_id: overrides and _to_camel_case_keys(overrides)
            for project_id, overrides in (projects or {}).items()
        }
        return self._call_api(
            TenantSettings,
            "PUT",
            "/settings",
            VerbatimFields(_to_camel_case_keys(changes), projects=project_settings),
        )

    @Operation
    def consent(self) -> Steps[Consents]:
        """Return the tenant's current consents and their history."""
        return self._call_api(Consents, "GET", "/consent", {})

    @Operation
    def put_consent(self, kind: str, granted: bool) -> Steps[Consents]:
        """Grant or revoke the tenant's consent to share across tenants."""
        return self._call_api(Consents, "PUT", "/consent", {"kind": kind, "granted": granted})


def _to_camel_case_keys(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {to_camel(name): value for name, value in fields.items()}
