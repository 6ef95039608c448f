"""The manual's relative links, anchors and cited paths resolve."""

import re

import pytest

from tests.support.manual import PAGES, REPOSITORY_DIRECTORY, list_code_blocks, list_code_spans, read_prose

PACKAGE_DIRECTORY = REPOSITORY_DIRECTORY / "functions/memory_promotion"
# The directories that a cited repository path can start with. Any other cited path is in a data directory, a
# bucket or a data set, and is not checked.
SOURCE_ROOTS = {
    path.name: path
    for path in (*REPOSITORY_DIRECTORY.iterdir(), *PACKAGE_DIRECTORY.iterdir())
    if path.is_dir() and not path.name.startswith(".") and path.name != "cdk.out"
}
PATH_PATTERN = re.compile(r"(?<![\w./-])([\w-]+)/([\w./*-]*)")

parametrize_pages = pytest.mark.parametrize(
    "page", [*PAGES, REPOSITORY_DIRECTORY / "CHANGELOG.md"], ids=lambda page: page.name
)


def list_anchors(page):
    """Return the anchor that GitHub gives each heading of `page`."""
    headings = re.findall(r"^#+ (.+)", read_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def is_valid_link(link, page):
    relative_path, _, anchor = link.partition("#")
    target = page.parent / relative_path if relative_path else page
    return target.exists() and (not anchor or anchor in list_anchors(target))


@parametrize_pages
def test_relative_links_and_anchors_resolve(page):
    links = re.findall(r"\]\((?!https?://)([^)]+)\)", read_prose(page))

    assert [link for link in links if not is_valid_link(link, page)] == []


@parametrize_pages
def test_cited_repository_paths_exist(page):
    shell_scripts = [block.source for block in list_code_blocks(page) if block.language == "sh"]
    citations = PATH_PATTERN.findall("\n".join([*list_code_spans(page), *shell_scripts]))

    missing_paths = [
        f"{root_name}/{pattern}"
        for root_name, pattern in citations
        if root_name in SOURCE_ROOTS and not any(SOURCE_ROOTS[root_name].glob(pattern or "*"))
    ]

    assert missing_paths == []


@parametrize_pages
def test_cited_test_files_exist(page):
    file_names = {span for span in list_code_spans(page) if re.fullmatch(r"test_\w+\.py", span)}

    assert file_names <= {path.name for path in REPOSITORY_DIRECTORY.glob("tests/**/test_*.py")}


def test_readme_links_to_every_page():
    readme, *manual_pages = PAGES

    assert [page.name for page in manual_pages if f"(docs/{page.name})" not in read_prose(readme)] == []
