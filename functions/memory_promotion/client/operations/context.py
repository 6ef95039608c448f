"""Client methods for prompt context, policies and preferences."""

from typing import Unpack

from memory_promotion.client.arguments import ContextOptions, DirectiveIds, encode_path_segment
from memory_promotion.client.base_client import BaseClient
from memory_promotion.client.sans_io import Operation, PageFetcher, PaginatedOperation, Steps
from memory_promotion.domain.context.sections import Context
from memory_promotion.schemas.common import Page
from memory_promotion.schemas.context import Directive


class ContextOperations(BaseClient):
    @Operation
    def context(self, query: str, **options: Unpack[ContextOptions]) -> Steps[Context]:
        """Assemble the prompt for a turn whose user message is `query`."""
        return self._call_api(Context, "POST", "/context", {"query": query, **options}, is_idempotent=True)

    @PaginatedOperation
    def policies(self, **ids: Unpack[DirectiveIds]) -> PageFetcher[Directive]:
        """List the policies that apply to `ids`, or for a reviewer or an admin, all of the tenant's."""
        return self._build_page_fetcher(Page[Directive], "/policies", ids)

    @Operation
    def policy(self, key: str, **ids: Unpack[DirectiveIds]) -> Steps[Directive]:
        """Return the most specific policy with `key` that applies to `ids`."""
        return self._call_api(Directive, "GET", _build_directive_path("policies", key), ids)

    @Operation
    def put_policy(self, key: str, text: str, **ids: Unpack[DirectiveIds]) -> Steps[Directive]:
        """Create or replace the policy with `key` for `ids`."""
        return self._call_api(Directive, "PUT", _build_directive_path("policies", key), {"text": text, **ids})

    @Operation
    def delete_policy(self, key: str, **ids: Unpack[DirectiveIds]) -> Steps[Directive]:
        """Delete and return the policy with `key` that was written for exactly `ids`."""
        return self._call_api(Directive, "DELETE", _build_directive_path("policies", key), ids)

    @PaginatedOperation
    def preferences(self, **ids: Unpack[DirectiveIds]) -> PageFetcher[Directive]:
        """List the preferences that apply to `ids`, or for a reviewer or an admin, all of the tenant's."""
        return self._build_page_fetcher(Page[Directive], "/preferences", ids)

    @Operation
    def preference(self, key: str, **ids: Unpack[DirectiveIds]) -> Steps[Directive]:
        """Return the most specific preference with `key` that applies to `ids`."""
        return self._call_api(Directive, "GET", _build_directive_path("preferences", key), ids)

    @Operation
    def put_preference(self, key: str, text: str, **ids: Unpack[DirectiveIds]) -> Steps[Directive]:
        """Create or replace the preference with `key` for `ids`."""
        return self._call_api(
            Directive, "PUT", _build_directive_path("preferences", key), {"text": text, **ids}
        )

    @Operation
    def delete_preference(self, key: str, **ids: Unpack[DirectiveIds]) -> Steps[Directive]:
        """Delete and return the preference with `key` that was written for exactly `ids`."""
        return self._call_api(Directive, "DELETE", _build_directive_path("preferences", key), ids)


def _build_directive_path(collection: str, key: str) -> str:
    return f"/{collection}/{encode_path_segment('key', key)}"
