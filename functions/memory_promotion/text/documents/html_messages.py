"""Converts a message that a rich-text editor saved as HTML to the Markdown that its author would type."""

import re
from html.parser import HTMLParser

INLINE_TAGS = frozenset(
    [
        "a",
        "abbr",
        "b",
        "big",
        "del",
        "em",
        "font",
        "i",
        "ins",
        "mark",
        "s",
        "small",
        "span",
        "strike",
        "strong",
        "sub",
        "sup",
        "u",
    ]
)
_PARAGRAPH_TAGS = frozenset(["p", "h1", "h2", "h3", "h4", "h5", "h6", "table", "hr", "section"])
_LINE_TAGS = frozenset(["div", "br", "tr", "dl", "dt", "dd"])
_HIDDEN_TAGS = frozenset(["script", "style", "title"])
_STRIKETHROUGH_TAGS = frozenset(["s", "del", "strike"])
_OTHER_TAGS = frozenset(
    [
        "html",
        "head",
        "body",
        "meta",
        "link",
        "img",
        "thead",
        "tbody",
        "td",
        "th",
        "ul",
        "ol",
        "li",
        "blockquote",
        "pre",
        "code",
    ]
)
_KNOWN_TAGS = INLINE_TAGS | _PARAGRAPH_TAGS | _LINE_TAGS | _HIDDEN_TAGS | _OTHER_TAGS
_FIRST_TAG = re.compile(r"\s*<(!doctype|[a-z][a-z\d]*)[\s/>]", re.IGNORECASE)
# An editor writes no document title, script or navigation.
_WEB_PAGE = re.compile(r"<(?:title|script|nav)[\s>]", re.IGNORECASE)


def convert_html_message(text: str) -> str:
    """Return `text` as Markdown if all of it is HTML, and otherwise unchanged.

    A web page becomes a block quote, since its sender is not its author.
    """
    first_tag = _FIRST_TAG.match(text)
    if not (first_tag and first_tag[1].lower() in {*_KNOWN_TAGS, "!doctype"} and text.rstrip().endswith(">")):
        return text
    converter = _HtmlConverter(quote_depth=1 if _WEB_PAGE.search(text) else 0)
    converter.feed(text)
    converter.close()
    return "".join(converter.parts).strip()


class _HtmlConverter(HTMLParser):
    """Converts HTML to Markdown. It keeps non-HTML tags such as `<private>`, which later steps interpret."""

    def __init__(self, quote_depth: int) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._quote_depth = quote_depth
        self._pending_line_breaks = 1
        self._hidden_tag: str | None = None
        # The element that strikes text out, and how many elements of that name are open.
        self._struck_tag: str | None = None
        self._struck_depth = 0
        self._is_preformatted = False
        self._link_target: str | None = None
        # For each open list: the number of its last item, or None if it is unordered.
        self._item_numbers: list[int | None] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._queue_line_breaks(tag)
        is_struck = tag in _STRIKETHROUGH_TAGS or "line-through" in (dict(attrs).get("style") or "")
        if is_struck and not self._struck_depth and tag not in ("br", "hr", "img"):
            self._struck_tag = tag
        if tag == self._struck_tag:
            self._struck_depth += 1
        if tag not in _KNOWN_TAGS:
            self._write_text(self.get_starttag_text() or "")
        elif tag in _HIDDEN_TAGS:
            self._hidden_tag = tag
        elif tag in ("ul", "ol"):
            self._item_numbers.append(0 if tag == "ol" else None)
        elif tag == "li" and not self._struck_tag:
            self._write_list_marker()
        elif tag == "blockquote":
            self._quote_depth += 1
        elif tag == "a":
            self._link_target = None if self._struck_tag else dict(attrs).get("href")
        elif tag == "pre":
            self._is_preformatted = True
            self._write_text("```\n")
        elif tag == "code" and not self._is_preformatted:
            self._write_text("`")

    def handle_endtag(self, tag: str) -> None:
        if tag not in _KNOWN_TAGS:
            self._write_text(f"</{tag}>")
        elif tag == self._hidden_tag:
            self._hidden_tag = None
        elif tag in ("ul", "ol"):
            del self._item_numbers[-1:]
        elif tag == "blockquote":
            self._quote_depth = max(self._quote_depth - 1, 0)
        elif tag == "a" and self._link_target and self.parts[-1:] != [self._link_target]:
            self._write_text(f" ({self._link_target})")
            self._link_target = None
        elif tag == "pre":
            self._is_preformatted = False
            self._write_text("\n```")
        elif tag == "code" and not self._is_preformatted:
            self._write_text("`")
        elif tag in ("td", "th"):
            self._write_text(" | ")
        if tag == self._struck_tag:
            self._struck_depth -= 1
            self._struck_tag = tag if self._struck_depth else None
        self._queue_line_breaks(tag)

    def handle_data(self, data: str) -> None:
        if not (self._hidden_tag or self._struck_tag) and (data.strip() or not self._pending_line_breaks):
            text = data if self._is_preformatted else re.sub(r"\s+", " ", data)
            follows_space = not self._is_preformatted and "".join(self.parts[-1:]).endswith(" ")
            self._write_text(text.lstrip() if self._pending_line_breaks or follows_space else text)

    def _queue_line_breaks(self, tag: str) -> None:
        # Editors wrap the text of a list item in a paragraph.
        if tag == "p" and self._item_numbers:
            return
        if tag in _PARAGRAPH_TAGS:
            self._pending_line_breaks = 2
        elif tag in _LINE_TAGS or tag in ("ul", "ol", "li", "blockquote", "pre"):
            self._pending_line_breaks = self._pending_line_breaks or 1

    def _write_list_marker(self) -> None:
        if self._item_numbers and (number := self._item_numbers[-1]) is not None:
            self._item_numbers[-1] = number + 1
            self._write_text(f"{number + 1}. ")
        else:
            self._write_text("- ")

    def _write_text(self, text: str) -> None:
        line_break = "\n> " if self._quote_depth else "\n"
        if self._pending_line_breaks:
            self.parts.append("\n" * (self._pending_line_breaks - 1) + line_break)
            self._pending_line_breaks = 0
        self.parts.append(text.replace("\n", line_break))
