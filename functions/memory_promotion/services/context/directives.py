"""Reads and writes policies and preferences. Each use case makes one database call."""

from dataclasses import replace
from uuid import uuid7

from memory_promotion.domain.context.directives import (
    CONTROL_CHARACTER_PATTERN,
    MAX_BYTES_PER_SET,
    MAX_DIRECTIVES_PER_SET,
    DirectiveKind,
)
from memory_promotion.domain.errors import Conflict, Forbidden, InvalidInput, NotFound
from memory_promotion.domain.identity import Access, Permission, Principal
from memory_promotion.repositories.context.directives import DirectiveRepository
from memory_promotion.schemas.common import Page
from memory_promotion.schemas.context import Directive, DirectiveIds, DirectiveQuery, DirectiveRequest
from memory_promotion.services.ports import Ports
from memory_promotion.text.content_flags import detect_content_flags


def put_directive(
    ports: Ports, principal: Principal, kind: DirectiveKind, key: str, request: DirectiveRequest
) -> Directive:
    access = _get_write_access(principal, kind, request)
    if CONTROL_CHARACTER_PATTERN.search(key):
        raise InvalidInput("key", "must hold no control character")
    # Scan the key too: a key such as "password" can mark the text as a credential.
    labelled_text = f"{key}: {request.text}"
    if ports.credentials.has_credential(labelled_text):
        raise InvalidInput("text", "holds a credential, which must not enter a prompt", "credential")
    result = DirectiveRepository(ports.database, access).put_directive(
        directive_id=uuid7(),
        kind=kind,
        key=key,
        text=request.text,
        flags=detect_content_flags(labelled_text),
        updated_at=ports.clock(),
    )
    if result.is_being_erased:
        raise Conflict("The user or the tenant is being erased. Write this again once that has completed.")
    if not result.directive:
        raise Conflict(
            f"This {kind} exceeds a limit: one user and agent may have {MAX_DIRECTIVES_PER_SET}, with"
            f" {MAX_BYTES_PER_SET[kind]} bytes of keys and texts in all. Shorten or delete some."
        )
    return result.directive


def get_directive(
    ports: Ports, principal: Principal, kind: DirectiveKind, key: str, ids: DirectiveIds
) -> Directive:
    """Return the most specific directive with `key` that applies. A user is more specific than an agent."""
    repository = DirectiveRepository(ports.database, _get_read_access(principal, ids))
    if not (directives := repository.find_directives(kind, key)):
        raise NotFound(f"key: no such {kind} applies to this user and agent.")
    return max(directives, key=lambda directive: (bool(directive.user_id), bool(directive.agent_id)))


def delete_directive(
    ports: Ports, principal: Principal, kind: DirectiveKind, key: str, ids: DirectiveIds
) -> Directive:
    repository = DirectiveRepository(ports.database, _get_write_access(principal, kind, ids))
    if not (directive := repository.delete_directive(kind, key)):
        raise NotFound(f"key: no such {kind} was written for exactly this user and agent.")
    return directive


def list_directives(
    ports: Ports, principal: Principal, kind: DirectiveKind, query: DirectiveQuery
) -> Page[Directive]:
    return DirectiveRepository(ports.database, _get_read_access(principal, query)).list_directives(
        kind, query
    )


def _get_read_access(principal: Principal, ids: DirectiveIds) -> Access:
    if principal.is_reviewer_or_admin and not principal.project_ids:
        return _get_tenant_wide_access(principal, ids)
    return principal.get_caller_access(ids.user_id, agent_id=ids.agent_id)


def _get_write_access(principal: Principal, kind: DirectiveKind, ids: DirectiveIds) -> Access:
    if Permission.ADMIN in principal.permissions and not principal.project_ids:
        return _get_tenant_wide_access(principal, ids)
    if kind is DirectiveKind.POLICY or Permission.WRITE not in principal.permissions:
        raise Forbidden(f"A {kind} applies to all projects, so the admin token must not be bound to any.")
    access = principal.get_caller_access(ids.user_id, agent_id=ids.agent_id)
    if not access.user_id:
        raise Forbidden(
            f"userId: is required. A preference for all users needs the scope {Permission.ADMIN.scope}."
        )
    return access


def _get_tenant_wide_access(principal: Principal, ids: DirectiveIds) -> Access:
    """Return reviewer access for the user and agent in `ids`, even if the token has its own user id."""
    return replace(principal.get_reviewer_access(), user_id=ids.user_id, agent_id=ids.agent_id)
