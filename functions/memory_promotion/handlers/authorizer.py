"""The API Gateway authorizer. It identifies the principal; the API function checks the route's scopes."""

from typing import Any

from memory_promotion.bootstrap import Service


def handle(event: dict[str, Any], context: Any, service: Service) -> dict[str, Any]:
    principal, expires_at = service.token_verifier.verify_token(event["headers"].get("authorization"))
    return {
        "isAuthorized": True,
        "context": {"principal": principal.model_dump_json(), "expiresAt": str(expires_at)},
    }
