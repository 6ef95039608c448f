"""Parses the Markdown pages of the manual."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

REPOSITORY_DIRECTORY = Path(__file__).parents[2]
PAGES = [REPOSITORY_DIRECTORY / "README.md", *sorted(REPOSITORY_DIRECTORY.glob("docs/*.md"))]

_CODE_BLOCK_PATTERN = re.compile(
    r"^(?:<!-- (?P<marker>setup|not-run: [^\n]+) -->\n)?```(?P<language>\w*)\n(?P<source>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class CodeBlock:
    """A fenced code block of `page`.

    `marker` is the text of a preceding `<!-- setup -->` or `<!-- not-run: REASON -->` comment, or "".
    """

    page: Path
    line_number: int
    language: str
    marker: str
    source: str

    @property
    def location(self) -> str:
        return f"{self.page.name}:{self.line_number}"

    @property
    def is_runnable(self) -> bool:
        if self.marker.startswith("not-run"):
            return False
        if self.language == "sh":
            return bool(re.search(r"\b(memprom|curl) ", self.source))
        return self.language == "python"


def list_code_blocks(*pages: Path) -> list[CodeBlock]:
    blocks = []
    for page in pages:
        text = page.read_text("utf-8")
        for match in _CODE_BLOCK_PATTERN.finditer(text):
            line_number = text.count("\n", 0, match.start("source")) + 1
            marker = match["marker"] or ""
            blocks.append(CodeBlock(page, line_number, match["language"], marker, match["source"]))
    return blocks


def read_prose(page: Path) -> str:
    """Return the text of `page` without its code blocks."""
    return _CODE_BLOCK_PATTERN.sub("", page.read_text("utf-8"))


def list_code_spans(page: Path) -> list[str]:
    return re.findall(r"`([^`]+)`", read_prose(page))


def list_invocations(page: Path, program_pattern: str) -> list[list[str]]:
    """Return the arguments of each matching command in the shell blocks and code spans of `page`."""
    scripts = [block.source for block in list_code_blocks(page) if block.language == "sh"]
    command_pattern = re.compile(rf"(?:^|[ (]){program_pattern} ([^#)\n]+)", re.MULTILINE)
    return [
        shlex.split(arguments)
        for script in (*scripts, *list_code_spans(page))
        for arguments in command_pattern.findall(script)
    ]
