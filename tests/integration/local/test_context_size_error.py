"""The error for a context request whose text exceeds every token budget."""

import pytest


@pytest.mark.one_adapter
@pytest.mark.parametrize("field", ["query", "system"])
def test_field_exceeding_every_token_budget_is_named_in_the_error(tenant, field):
    response = tenant.service.post("/context", **{"query": "tea", field: "a " * 500_000})

    assert response.status_code == 422
    assert response.json()["detail"].startswith(f"{field}: is too long for any tokenBudget")
