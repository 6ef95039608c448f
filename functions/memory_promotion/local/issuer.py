"""Signs the local service's tokens, with a key that is stored in its data directory."""

from datetime import UTC, datetime, timedelta

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from memory_promotion.domain.identity import SCOPE_PREFIX, Principal
from memory_promotion.local.data_directory import DataDirectory

ISSUER = "memprom-local"
AUDIENCE = SCOPE_PREFIX


class TokenIssuer:
    def __init__(self, data_directory: DataDirectory) -> None:
        pem = data_directory.get_or_create_secret("token-key.pem", _generate_private_key)
        # Skip validation: this module generated the key, and validating it would add 30 ms to every command.
        key = serialization.load_pem_private_key(pem, password=None, unsafe_skip_rsa_key_validation=True)
        assert isinstance(key, rsa.RSAPrivateKey)
        self.private_key = jwt.Key.load(key, "RS256")
        self.public_key = jwt.Key.load(key.public_key(), "RS256")

    def issue_token(self, principal: Principal, lifetime: timedelta = timedelta(hours=1)) -> str:
        claims = {
            "iss": ISSUER,
            "aud": AUDIENCE,
            "sub": principal.subject,
            "exp": datetime.now(UTC) + lifetime,
            "scope": " ".join(sorted(permission.scope for permission in principal.permissions)),
            "tenant_id": principal.tenant_id,
            "user_id": principal.user_id,
            "agent_id": principal.agent_id,
            "project_ids": principal.project_ids,
        }
        return jwt.encode({name: value for name, value in claims.items() if value}, self.private_key, "RS256")


def _generate_private_key() -> bytes:
    return rsa.generate_private_key(public_exponent=65537, key_size=2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
