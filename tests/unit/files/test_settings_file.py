"""Loading of deployment settings files with a byte order mark or corrupted bytes."""

from contextlib import suppress

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from infra.tools import SETTINGS_DIRECTORY
from memory_promotion.cdk.deployment import load_deployment
from memory_promotion.domain.errors import SetupError

SETTINGS_PATH = min(SETTINGS_DIRECTORY.glob("*.toml"))


def test_byte_order_mark_is_ignored(tmp_path):
    path = tmp_path / "settings.toml"
    path.write_text(SETTINGS_PATH.read_text(), "utf-8-sig", newline="\r\n")

    assert load_deployment(SETTINGS_PATH.stem, SETTINGS_DIRECTORY, str(path)) == load_deployment(
        SETTINGS_PATH.stem, SETTINGS_DIRECTORY
    )


@settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(start=st.integers(0, 600), length=st.integers(0, 30), replacement=st.binary(max_size=4))
def test_corrupted_file_is_loaded_or_raises_setup_error(tmp_path, start, length, replacement):
    content = SETTINGS_PATH.read_bytes()
    path = tmp_path / "settings.toml"
    path.write_bytes(content[:start] + replacement + content[start + length :])

    with suppress(SetupError):
        assert (
            load_deployment(SETTINGS_PATH.stem, SETTINGS_DIRECTORY, str(path)).topology == SETTINGS_PATH.stem
        )
