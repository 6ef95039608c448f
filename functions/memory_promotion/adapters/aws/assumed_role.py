"""Creates a botocore session that assumes an IAM role in another account."""

from botocore.credentials import (
    AssumeRoleCredentialFetcher,
    CredentialProvider,
    CredentialResolver,
    DeferredRefreshableCredentials,
)
from botocore.session import Session


class _AssumedRoleProvider(CredentialProvider):
    def __init__(self, fetcher: AssumeRoleCredentialFetcher) -> None:
        self._fetcher = fetcher

    def load(self) -> DeferredRefreshableCredentials:
        return DeferredRefreshableCredentials(self._fetcher.fetch_credentials, "assume-role")


def create_assumed_role_session(source_session: Session, role_arn: str, external_id: str) -> Session:
    """Return a session that assumes `role_arn` on its first call, and again before its credentials expire."""
    credentials = source_session.get_credentials()
    assert credentials, "source_session has no credentials, although Lambda always provides them."
    options = {"ExternalId": external_id, "RoleSessionName": "memory-promotion"}
    fetcher = AssumeRoleCredentialFetcher(source_session.create_client, credentials, role_arn, options)
    assumed_session = Session()
    assumed_session.register_component(
        "credential_provider", CredentialResolver([_AssumedRoleProvider(fetcher)])
    )
    assumed_session.set_config_variable("region", source_session.get_config_variable("region"))
    return assumed_session
