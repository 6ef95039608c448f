"""Routes for prompt context, policies and preferences."""

from typing import Annotated

from aws_lambda_powertools.event_handler.openapi.params import Path, Query

from memory_promotion.domain.context.directives import DirectiveKind
from memory_promotion.domain.context.sections import Context
from memory_promotion.handlers.routes.request_context import current_request, parse_caller_id
from memory_promotion.schemas.common import Page
from memory_promotion.schemas.context import (
    ContextRequest,
    Directive,
    DirectiveIds,
    DirectiveQuery,
    DirectiveRequest,
)
from memory_promotion.services.context import directives, prompt

DirectiveKey = Annotated[str, Path(alias="key")]


def assemble(body: ContextRequest) -> Context:
    """Assemble a prompt within a budget: a prefix that a model can cache, and a suffix for this turn."""
    return prompt.assemble_context(*current_request.get(), body)


def list_policies(query: Annotated[DirectiveQuery, Query()]) -> Page[Directive]:
    """List the policies that apply, or for a reviewer or admin all of the tenant's."""
    return directives.list_directives(*current_request.get(), DirectiveKind.POLICY, query)


def get_policy(key: DirectiveKey, query: Annotated[DirectiveIds, Query()]) -> Directive:
    """Read the most specific policy with this key that applies."""
    return directives.get_directive(
        *current_request.get(), DirectiveKind.POLICY, parse_caller_id("key", key), query
    )


def put_policy(key: DirectiveKey, body: DirectiveRequest) -> Directive:
    """Write a policy for the tenant, an agent, a user, or one user's agent."""
    return directives.put_directive(
        *current_request.get(), DirectiveKind.POLICY, parse_caller_id("key", key), body
    )


def delete_policy(key: DirectiveKey, query: Annotated[DirectiveIds, Query()]) -> Directive:
    """Delete the policy written for exactly this user and agent, and return it."""
    return directives.delete_directive(
        *current_request.get(), DirectiveKind.POLICY, parse_caller_id("key", key), query
    )


def list_preferences(query: Annotated[DirectiveQuery, Query()]) -> Page[Directive]:
    """List the preferences that apply, or for a reviewer or admin all of the tenant's."""
    return directives.list_directives(*current_request.get(), DirectiveKind.PREFERENCE, query)


def get_preference(key: DirectiveKey, query: Annotated[DirectiveIds, Query()]) -> Directive:
    """Read the most specific preference with this key that applies."""
    return directives.get_directive(
        *current_request.get(), DirectiveKind.PREFERENCE, parse_caller_id("key", key), query
    )


def put_preference(key: DirectiveKey, body: DirectiveRequest) -> Directive:
    """Write a preference. Only an admin may write one that names no user."""
    return directives.put_directive(
        *current_request.get(), DirectiveKind.PREFERENCE, parse_caller_id("key", key), body
    )


def delete_preference(key: DirectiveKey, query: Annotated[DirectiveIds, Query()]) -> Directive:
    """Delete the preference written for exactly this user and agent, and return it."""
    return directives.delete_directive(
        *current_request.get(), DirectiveKind.PREFERENCE, parse_caller_id("key", key), query
    )
