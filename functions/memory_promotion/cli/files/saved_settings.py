"""Exports and restores the tenant's settings, which are in an export's header line."""

from collections.abc import Iterator
from typing import Any

from memory_promotion.cli.files.export_format import is_export_line
from memory_promotion.cli.files.json_reader import JsonFile
from memory_promotion.cli.files.memory_reader import is_memory_record
from memory_promotion.cli.files.record_fields import add_error_location
from memory_promotion.client import Client
from memory_promotion.domain.parsing import parse_model
from memory_promotion.domain.settings import SettingsRequest


def fetch_changed_settings(client: Client) -> dict[str, Any]:
    """Return the settings that differ from their defaults."""
    return client.settings().model_dump(mode="json", by_alias=True, exclude_defaults=True)


def read_saved_settings(files: list[JsonFile]) -> list[tuple[str, SettingsRequest]]:
    """Return the location and the settings of each of `files` that has any."""
    saved_settings = []
    for file in files:
        header = next(file.read_entries(is_memory_record), None)
        if header and is_export_line(header.value) and header.value.get("settings"):
            with add_error_location(f"{header.location}, settings"):
                saved_settings.append(
                    (header.location, parse_model(SettingsRequest, header.value["settings"]))
                )
    return saved_settings


def restore_settings(
    client: Client, saved_settings: list[tuple[str, SettingsRequest]]
) -> Iterator[tuple[str, str]]:
    """Restore `saved_settings`, and yield the location and outcome of each that was not already present."""
    for location, settings in saved_settings:
        (result,) = client.restore(settings=settings)
        if result.outcome != "present":
            yield location, f"refused (settings: {result.reason})" if result.reason else "settings restored"
