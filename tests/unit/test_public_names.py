"""Backward compatibility: public names can be added, but not renamed or removed."""

import pytest

from tests.support import public_names


@pytest.mark.parametrize(
    ("category", "list_names"),
    [
        ("python", public_names.list_python_names),
        ("commands", public_names.list_command_names),
        ("api", public_names.list_api_names),
        ("prompt_versions", public_names.list_prompt_versions),
    ],
)
def test_pinned_names_still_exist(category, list_names):
    assert sorted(public_names.read_pinned_names(category) - set(list_names())) == []
