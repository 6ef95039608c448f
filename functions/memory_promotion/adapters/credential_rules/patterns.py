"""Compiles the RE2 patterns, which search whole texts in linear time.

The detectors use the `re` module for the bounded window around an RE2 match.
"""

from functools import cache
from typing import Any

import re2


def create_re2_options() -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.max_mem = 32 << 20
    return options


@cache
def compile_latin1(pattern: str) -> Any:
    """Compile `pattern` for the output of `encode_latin1`."""
    return re2.compile(pattern.encode(), create_re2_options())


def encode_latin1(text: str) -> bytes:
    """Encode each character as one byte, so that an offset into the result is an offset into `text`."""
    return text.encode("latin-1", errors="replace")
