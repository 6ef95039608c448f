"""Checks the layout rules that import-linter cannot express."""

import re
from collections import Counter
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).parents[2]
PACKAGE_ROOT = REPOSITORY_ROOT / "functions" / "memory_promotion"
MAX_MODULES_PER_DIRECTORY = 20
DATABASE_CALL_PATTERN = re.compile(r"\b(?:_call_routine|get_tagged_values|execute_query)\b")


def list_modules(directory):
    module_paths = sorted(directory.rglob("*.py"))
    assert module_paths, f"{directory} has no Python modules"
    return module_paths


@pytest.mark.parametrize("directory_name", ["functions", "tests", "benchmarks", "scripts"])
def test_no_directory_exceeds_module_limit(directory_name):
    module_counts = Counter(
        str(path.parent.relative_to(REPOSITORY_ROOT))
        for path in list_modules(REPOSITORY_ROOT / directory_name)
    )

    assert {name: count for name, count in module_counts.items() if count > MAX_MODULES_PER_DIRECTORY} == {}


@pytest.mark.parametrize("layer", ["services", "handlers"])
def test_layer_accesses_database_only_through_repositories(layer):
    database_calls = [
        f"{path.relative_to(PACKAGE_ROOT)}: {function_name}"
        for path in list_modules(PACKAGE_ROOT / layer)
        for function_name in DATABASE_CALL_PATTERN.findall(path.read_text(encoding="utf-8"))
    ]

    assert database_calls == []
