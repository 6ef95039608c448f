"""The manual's reference tables match the code."""

import pytest

from memory_promotion.bootstrap.settings import ENV_PREFIX, ModelSettings, RateLimitSettings
from memory_promotion.client import Client
from scripts.write_reference import REGION_PATTERN, TABLE_FORMATTERS, format_table, render_page
from tests.support.manual import PAGES, REPOSITORY_DIRECTORY, list_code_spans


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_generated_tables_are_up_to_date(page):
    assert page.read_text("utf-8") == render_page(page), "run: .venv/bin/python -m scripts.write_reference"


def test_each_generated_table_appears_once():
    region_names = [name for page in PAGES for name in REGION_PATTERN.findall(page.read_text("utf-8"))]

    assert sorted(region_names) == sorted(TABLE_FORMATTERS)


def test_table_cells_are_escaped_and_joined_into_one_line():
    table = format_table(("Name", "Description"), [("a|b", "First line.\n    Second line.")])

    assert table == "| Name | Description |\n|---|---|\n| a\\|b | First line. Second line. |"


def test_every_client_method_is_listed():
    method_names = {name for name in dir(Client) if not name.startswith("_")} - {"close", "with_limits"}

    assert method_names - set(list_code_spans(REPOSITORY_DIRECTORY / "docs/agents.md")) == set()


def test_every_server_variable_is_listed():
    field_names = [*ModelSettings.model_fields, *RateLimitSettings.model_fields]
    variables = {ENV_PREFIX + name.upper() for name in field_names}

    assert variables - set(list_code_spans(REPOSITORY_DIRECTORY / "docs/cli.md")) == set()
