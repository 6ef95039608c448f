"""The paths of the package data."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parent
CONSOLE_DIRECTORY = _PACKAGE_DIRECTORY / "web"
SQL_DIRECTORY = _PACKAGE_DIRECTORY / "repositories" / "sql"


def get_state_machine_path() -> Path:
    """Return the path of the state machine definition: in the package (wheel) or at the checkout's root."""
    directory = _PACKAGE_DIRECTORY / "_statemachines"
    if not directory.is_dir():
        directory = _PACKAGE_DIRECTORY.parents[1] / "statemachines"
    return directory / "promotion.asl.json"
