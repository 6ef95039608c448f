"""The options that select the service for a command, and the client that they configure."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from memory_promotion.cli.options import (
    CommandCallback,
    data_dir_option,
    is_from_command_line,
    require_non_empty,
)
from memory_promotion.domain.errors import SetupError

if TYPE_CHECKING:
    from memory_promotion.client import Client
    from memory_promotion.client.tokens import TokenSource


@dataclass(frozen=True)
class Role:
    """The subject and scopes of the local token that a command signs if no credentials are passed."""

    subject: str
    scopes: tuple[str, ...]


# The subjects differ because a contributor cannot approve their own memory, and the owner of a data directory
# both writes and reviews.
WRITER_ROLE = Role("memprom-writer", ("read", "write", "confirm"))
OPERATOR_ROLE = Role("memprom-operator", ("read", "review", "admin"))


@dataclass(frozen=True)
class Connection:
    data_dir: Path
    tenant: str
    url: str | None = None
    token: str | None = field(default=None, repr=False)
    token_url: str | None = None
    client_id: str | None = None
    client_secret: str | None = field(default=None, repr=False)

    @property
    def has_credentials(self) -> bool:
        return bool(self.token or self.client_id)

    @contextmanager
    def open_client(self, role: Role) -> Iterator[Client]:
        import httpx

        from memory_promotion.client import Client

        url = self.url or get_local_url(self.data_dir)
        try:
            httpx.URL(url)
            httpx.URL(self.token_url or "")
        except httpx.InvalidURL as error:
            raise SetupError(f"Check --url and --token-url. {error}") from None
        # Plain HTTP on loopback needs neither a proxy nor CA certificates, which are slow to load.
        is_remote = bool(self.url or self.client_id)
        with httpx.Client(trust_env=is_remote, verify=is_remote) as http:
            yield Client(url, self._resolve_token(role), http=http)

    def _resolve_token(self, role: Role) -> TokenSource:
        from memory_promotion.client import ClientCredentials

        if self.token:
            return self.token
        if self.token_url and self.client_id and self.client_secret:
            return ClientCredentials(self.token_url, self.client_id, self.client_secret)
        if self.client_id:
            raise SetupError("--client-id also needs --token-url and MEMPROM_CLIENT_SECRET.")
        if self.url:
            raise SetupError(f"{self.url} needs a token. Set MEMPROM_TOKEN, or use --client-id.")
        return self._create_local_token_source(role)

    def _create_local_token_source(self, role: Role) -> Callable[[], str]:
        from memory_promotion.domain.identity import Principal
        from memory_promotion.domain.parsing import parse_model
        from memory_promotion.local.data_directory import DataDirectory
        from memory_promotion.local.issuer import TokenIssuer

        claims = {"tenantId": self.tenant, "subject": role.subject, "permissions": role.scopes}
        issuer = TokenIssuer(DataDirectory(self.data_dir))
        principal = parse_model(Principal, claims)
        return lambda: issuer.issue_token(principal)


def find_local_server(data_dir: Path) -> dict[str, str] | None:
    # Test for the directory first, because `DataDirectory` would create it.
    if not data_dir.expanduser().is_dir():
        return None
    from memory_promotion.local.data_directory import DataDirectory
    from memory_promotion.local.operator import find_running_server

    return find_running_server(DataDirectory(data_dir))


def get_local_url(data_dir: Path) -> str:
    if server := find_local_server(data_dir):
        return server["url"]
    raise SetupError(
        f"No server is running on {data_dir}. "
        "Start one with `memprom serve`, or select another with --data-dir or --url."
    )


def _create_connection_option(
    name: str, help_text: str, **option_arguments: Any
) -> Callable[[CommandCallback], CommandCallback]:
    environment_variable = f"MEMPROM_{name.upper().replace('-', '_')}"
    return click.option(
        f"--{name}",
        type=require_non_empty,
        metavar="TEXT",
        envvar=environment_variable,
        show_envvar=True,
        help=help_text,
        **option_arguments,
    )


_CONNECTION_OPTIONS = (
    data_dir_option,
    _create_connection_option("tenant", "Tenant in the data directory.", default="demo", show_default=True),
    _create_connection_option("url", "URL of a deployed service, instead of --data-dir."),
    _create_connection_option("token", "Access token, which determines the tenant."),
    _create_connection_option("token-url", "OAuth token endpoint for --client-id."),
    _create_connection_option("client-id", "OAuth client id, instead of --token."),
    _create_connection_option("client-secret", "OAuth client secret for --client-id."),
)


def add_connection_options(command: CommandCallback) -> CommandCallback:
    """Add the connection options, and pass their values to `command` as one argument, `connection`.

    This must be the innermost decorator.
    """

    @wraps(command)
    def run_with_connection(**arguments: Any) -> None:
        connection = Connection(
            **{
                connection_field.name: arguments.pop(connection_field.name)
                for connection_field in fields(Connection)
            }
        )
        command(connection=_resolve_option_conflicts(connection), **arguments)

    decorated_command: CommandCallback = run_with_connection
    for option in reversed(_CONNECTION_OPTIONS):
        decorated_command = option(decorated_command)
    return decorated_command


def _resolve_option_conflicts(connection: Connection) -> Connection:
    """Let command-line options override environment variables, and reject conflicting options.

    Otherwise a command could act on a different tenant from the one in its arguments.
    """
    if is_from_command_line("data_dir") and is_from_command_line("url"):
        raise click.UsageError("Pass --data-dir or --url, not both.")
    if is_from_command_line("data_dir") and connection.url:
        connection = replace(
            connection,
            url=None,
            client_id=None,
            token=connection.token if is_from_command_line("token") else None,
        )
    if is_from_command_line("client_id") and not is_from_command_line("token"):
        connection = replace(connection, token=None)
    if is_from_command_line("tenant") and connection.has_credentials:
        raise click.UsageError(
            "The token determines the tenant. Omit --tenant, or unset MEMPROM_TOKEN and MEMPROM_CLIENT_ID."
        )
    return connection
