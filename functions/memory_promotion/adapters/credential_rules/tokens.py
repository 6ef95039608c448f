"""Finds provider tokens and private keys by their format."""

import re
from collections.abc import Iterator
from importlib.resources import files

import re2

from memory_promotion.adapters.credential_rules.assignments import LINE_BREAK_PATTERN
from memory_promotion.adapters.credential_rules.patterns import compile_latin1, create_re2_options
from memory_promotion.text.sentences import Span

_AWS_SECRET_DISTANCE = 256
_AWS_SECRET_LENGTH = 40

# The patterns in credential_patterns.txt require exact lengths. These also match a mistyped or truncated key,
# which still discloses most of the secret.
_LOOSE_PATTERNS = (
    r"\b(?:AKIA[A-Z0-9]{16}|(?:gh[pousr]_|hf_)[A-Za-z0-9]{20}|(?:github_pat_|sk-|hvs\.|ATATT3)[\w-]{20})",
    r"\b(?:AIza[\w-]{30}|xox[abeprs]-\d[\w-]{9}|eyJ[\w-]{8,}\.eyJ[\w-]{4,}\.)",
)
_ESCAPE = r"\\[nrt]|\\u[0-9a-fA-F]{4}|%[0-9A-F]{2}"
_PRIVATE_KEY = (
    r"-----BEGIN[ A-Z0-9]* PRIVATE KEY(?: BLOCK)?(?:-----)?"
    r"(?:(?:-?[^-{}\[\]])*-----END[ A-Z0-9]*-----"
    rf"|(?:(?:{LINE_BREAK_PATTERN})?(?:(?:Proc-Type|DEK-Info): [\w,-]+|(?:[A-Za-z0-9+/=]|\\+/){{16,}}))*"
    rf"(?:{LINE_BREAK_PATTERN}[A-Za-z0-9+/]+=+)?)"
)
_LEADING_ESCAPE = re.compile(_ESCAPE.encode())
_TOKEN_TAIL = re.compile(rb"(?:\.?[\w-])++")
_WORD_SEQUENCE = re.compile(rb"[A-Za-z]{1,14}(?:[_./-](?:[a-z]{1,14}|v?\d{1,2})){2,}\.?")
_AWS_SECRET = re.compile(rb"(?:(?<![\w/+\\])|(?<=\\[nrt]))(?![0-9a-f]{40})[A-Za-z0-9/+]{40}(?![\w/+])")


class TokenDetector:
    def __init__(self) -> None:
        lines = files("memory_promotion.adapters").joinpath("credential_patterns.txt").read_text("utf-8")
        patterns = [line.partition("\t")[2] for line in lines.splitlines() if not line.startswith("#")]
        self._patterns = [_allow_leading_escape(pattern) for pattern in (*patterns, *_LOOSE_PATTERNS)]
        # An RE2 set reports only which patterns occur. One alternation would also report their offsets, but
        # takes at least 10 ms per token.
        self._pattern_set = re2.Set.SearchSet(create_re2_options())
        for pattern in self._patterns:
            self._pattern_set.Add(pattern.encode())
        self._pattern_set.Compile()

    def find_tokens(self, data: bytes) -> Iterator[Span]:
        """Yield the spans of the tokens and private keys in `data`, the output of `encode_latin1`."""
        for match in compile_latin1(_PRIVATE_KEY).finditer(data):
            yield Span(*match.span())
        for index in self._pattern_set.Match(data) or ():
            yield from _find_token_spans(self._patterns[index], data)


def _find_token_spans(pattern: str, data: bytes) -> Iterator[Span]:
    end = 0
    searched_end = 0
    while match := compile_latin1(pattern).search(data, end):
        escape = _LEADING_ESCAPE.match(match[0])
        start = match.start() + (escape.end() if escape else 0)
        end = (_TOKEN_TAIL.match(data, match.end()) or match).end()
        if not _WORD_SEQUENCE.fullmatch(data, start, end):
            yield Span(start, end)
        if data.startswith((b"AKIA", b"ASIA"), start):
            window = (max(searched_end, start - _AWS_SECRET_DISTANCE), end + _AWS_SECRET_DISTANCE)
            yield from (Span(*secret.span()) for secret in _AWS_SECRET.finditer(data, *window))
            # The windows of nearby key ids overlap. Rescan only enough to find a secret on the boundary.
            searched_end = window[1] - _AWS_SECRET_LENGTH


def _allow_leading_escape(pattern: str) -> str:
    """Extend the first word boundary in `pattern` to also match a JSON or URL escape sequence.

    An escape such as `%20` ends in a letter or a digit, so no word boundary separates it from a token.
    """
    return pattern.replace(r"\b", rf"(?:(?-i:{_ESCAPE})|\b)", 1)
