"""Evidence checks of sources that contain HTML or Markdown."""

import pytest

from tests.support.api.sources import SourceClient
from tests.support.api.tenant import make_fact, wait_until


@pytest.mark.one_adapter
@pytest.mark.parametrize(
    "source",
    [
        "<!-- Logs are kept for 30 days. -->\n<p>Logs are kept for <b>90</b>&nbsp;days.</p>",
        "## Deprecated\n\nLogs are kept for 30 days.\n\n## Retention\n\nLogs are kept for **90** days.",
    ],
)
def test_commented_out_or_deprecated_text_supports_no_claim(tenant, source):
    ada = tenant.make_user("ada")
    SourceClient(tenant).put_source("handbook", source)

    results = ada.post_observations(
        [
            make_fact(f"Logs are kept for {days} days.", evidence=[{"sourceId": "handbook"}])
            for days in (30, 90)
        ]
    )

    wait_until(lambda: all(ada.get_memory(result)["evidenceVerdict"] for result in results))
    assert [ada.get_memory(result)["trustTier"] for result in results] == ["AgentObservation", "SourceFact"]
