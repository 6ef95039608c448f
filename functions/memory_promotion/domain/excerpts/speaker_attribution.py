"""Separates the text that the user wrote from other content in a user message."""

import re
from collections.abc import Iterator

from memory_promotion.domain.context_markup import BLOCK_TAGS
from memory_promotion.domain.trace import Turn
from memory_promotion.text.documents.html_messages import INLINE_TAGS

# The names of the tags in which frameworks wrap the user's own text.
WRAPPER_TAG_NAME_PATTERN = r"(?:user|query|task|request)[\w-]{0,40}"
# Replaces a removed block. No sentence continues across this many line breaks.
BLOCK_PLACEHOLDER = "\n\n\n"
# Replaces a removed code block. It differs from `BLOCK_PLACEHOLDER` because the code may be the grammatical
# object of the preceding sentence.
CODE_BLOCK_PLACEHOLDER = f"{BLOCK_PLACEHOLDER}\f\n"

_ATTACHMENT_NAME = (
    r"(?:web_?)?page|documents?|context|article|email|file|observation|system-reminder"
    r"|(?:tool|function|search)_(?:results?|response|output)"
)
# A code fence or an opening tag. In the middle of a line a tag may be a placeholder or markup, so only an
# `_ATTACHMENT_NAME` starts a block there.
_BLOCK_START = re.compile(
    r"(?P<fence>```|\"\"\")"
    rf"|(?:^(?!<(?:{'|'.join([WRAPPER_TAG_NAME_PATTERN, *BLOCK_TAGS, *INLINE_TAGS, 'code'])})[ >])"
    rf"|(?=<(?:{_ATTACHMENT_NAME})[ >]))<(?P<tag>[A-Za-z][\w-]{{0,40}}+)(?: [^<>\n]{{0,200}})?>",
    re.MULTILINE,
)
# A message that one tag encloses entirely, whose content is the user's text. Next to other text, the same
# tags enclose an attachment.
_WRAPPED_MESSAGE = re.compile(r"\s*<(message|msg|input|human|question|prompt|text)>(.*)</\1>\s*", re.DOTALL)
_CLOSING_TAG = re.compile(r"</([A-Za-z][\w-]{0,40})>")
_TRUNCATED_ATTACHMENT = re.compile(rf"^<(?:{_ATTACHMENT_NAME})(?: [^<>\n]{{0,200}})?>\r?\n", re.MULTILINE)
_QUOTED_LINE = re.compile(r"^[ \t]{0,8}>.*\n?", re.MULTILINE)
_QUOTE_MARKER = re.compile(r"^[ \t]{0,8}>[> \t]*", re.MULTILINE)
_STRIKETHROUGH = re.compile(r"~~[^~\s][^~\n]{0,300}~~ ?|<(s|del|strike)>[^<\n]{0,300}</\1> ?")
# The prefix of a tool result that an agent without a tool role sends as a user message.
_TOOL_RESULT_PREFIX = re.compile(
    r"\s*(?:observation|(?:tool|function)[ _](?:result|output|response)s?):", re.I
)


def extract_authored_text(turn: Turn) -> str:
    """Return a user message without its tool results, code, tagged blocks, block quotes and struck-out text.

    A message that is one block quote keeps its text. See `is_block_quote`.
    """
    text = _STRIKETHROUGH.sub("", remove_attachments(turn.text, keep_code=False))
    return _QUOTE_MARKER.sub("", text) if is_block_quote(text) else remove_block_quotes(text)


def is_block_quote(text: str) -> bool:
    """Return whether every line of `text` is quoted. Its author may be the sender or another person."""
    return text.lstrip().startswith(">") and not _QUOTED_LINE.sub("", text).strip()


def remove_block_quotes(text: str) -> str:
    return _QUOTED_LINE.sub(BLOCK_PLACEHOLDER, text) if ">" in text else text


def remove_attachments(message: str, *, keep_code: bool = True) -> str:
    """Return a user message without the tool results and tagged blocks that a program put into it."""
    if wrapped := _WRAPPED_MESSAGE.fullmatch(message):
        message = wrapped[2]
    return "" if _TOOL_RESULT_PREFIX.match(message) else remove_blocks(message, keep_code=keep_code)


def remove_blocks(text: str, *, keep_code: bool) -> str:
    """Remove the tagged blocks and, unless `keep_code`, the code blocks. Inline code always stays."""
    parts = []
    offset = 0
    for opening, end in _find_blocks(text):
        is_inline_code = opening["fence"] == "```" and "\n" not in text[opening.start() : end]
        if not (opening["fence"] and (keep_code or is_inline_code)):
            parts += [
                text[offset : opening.start()],
                CODE_BLOCK_PLACEHOLDER if opening["fence"] else BLOCK_PLACEHOLDER,
            ]
            offset = end
    return "".join([*parts, text[offset:]])


def _find_blocks(text: str) -> Iterator[tuple[re.Match[str], int]]:
    """Yield the match of the opening delimiter, and the end offset, for each block in `text`.

    An unclosed tag is ordinary text, unless it has an `_ATTACHMENT_NAME` and is alone on its line.
    """
    if not any(delimiter in text for delimiter in ("<", "```", '"""')):
        return
    last_closing_offsets = {closing[1]: closing.start() for closing in _CLOSING_TAG.finditer(text)}
    offset = 0
    while opening := _BLOCK_START.search(text, offset):
        offset = opening.end()
        is_closed = last_closing_offsets.get(opening["tag"], -1) >= offset
        if opening["fence"] or is_closed or _TRUNCATED_ATTACHMENT.match(text, opening.start()):
            closing = opening["fence"] or f"</{opening['tag']}>"
            closing_offset = text.find(closing, offset)
            offset = len(text) if closing_offset < 0 else closing_offset + len(closing)
            yield opening, offset
