"""Tests `memprom demo` in a subprocess."""

import re
import subprocess

from tests.support.server import MEMPROM_EXECUTABLE


def test_demo_recalls_corrects_forgets_and_reviews():
    result = subprocess.run(
        [MEMPROM_EXECUTABLE, "demo"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )

    assert result.returncode == 0, result.stderr
    _, _, recall, correction, forgetting, review = re.split(r"\n\d\. ", result.stdout)
    assert re.search(r"<profile>.*food allergies.*Shellfish.*</profile>.*<excerpts>", recall, re.DOTALL)
    assert "Belém, not Alfama.</excerpt>" in correction
    before, after = forgetting.split("withdrawn")
    assert ("900 euros" in before, "900 euros" in after) == (True, False)
    labels = [line.split()[0] for line in review.splitlines() if line.startswith("   ")]
    assert labels == ["rejected", "in_review", "search", "nothing", "promoted", "search", "recalled"]
