"""Builds and opens a sign-in link for the local console."""

import html
import webbrowser
from datetime import timedelta
from pathlib import Path

from memory_promotion.domain.identity import Principal
from memory_promotion.domain.parsing import parse_model
from memory_promotion.local.issuer import TokenIssuer
from memory_promotion.local.postgres.process import open_private_file
from memory_promotion.wiring import CONSOLE_PATH

# The lifetime is short because the link stays in a terminal's scrollback, and possibly in a log.
CONSOLE_TOKEN_LIFETIME = timedelta(days=1)


def build_operator_principal(tenant_id: str, subject: str | None = None) -> Principal:
    """Return a principal with the `read`, `review` and `admin` permissions.

    It lacks `write`, because a contributor cannot approve their own memory.
    """
    claims = {"subject": subject or "memprom-operator", "permissions": ["read", "review", "admin"]}
    return parse_model(Principal, {"tenantId": tenant_id, **claims})


def build_console_link(url: str, issuer: TokenIssuer, principal: Principal) -> str:
    """Return a sign-in link for `principal`. Its token is in the fragment, which a browser does not send."""
    return f"{url}{CONSOLE_PATH}#token={issuer.issue_token(principal, CONSOLE_TOKEN_LIFETIME)}"


def open_in_browser(link: str, data_directory: Path) -> None:
    """Open `link` through a private redirect file in `data_directory`.

    `link` contains a token, and other OS users can read the browser's command line.
    """
    redirect_path = data_directory / "console.html"
    with open_private_file(redirect_path, "w") as file:
        file.write(f'<!doctype html><meta http-equiv="refresh" content="0; url={html.escape(link)}">\n')
    webbrowser.open(redirect_path.as_uri())
