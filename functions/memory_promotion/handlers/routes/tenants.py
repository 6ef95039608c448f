"""Routes for a tenant's settings and consents."""

from memory_promotion.domain.settings import SettingsRequest, TenantSettings
from memory_promotion.handlers.routes.request_context import current_request
from memory_promotion.schemas.tenants import ConsentRequest, Consents
from memory_promotion.services.tenants import consent, settings


def get_settings() -> TenantSettings:
    """Read the effective settings, including defaults."""
    return settings.get_settings(*current_request.get())


def put_settings(body: SettingsRequest) -> TenantSettings:
    """Change the settings in the request, and keep the others."""
    return settings.put_settings(*current_request.get(), body)


def get_consent() -> Consents:
    """Read the current consents, and their history."""
    return consent.get_consent(*current_request.get())


def put_consent(body: ConsentRequest) -> Consents:
    """Grant or revoke the tenant's consent to share across tenants."""
    return consent.put_consent(*current_request.get(), body)
