"""Decodes JSON escape sequences, which can obscure the words in tool arguments and results."""

import json
import re

_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\[nrt/"])+')
_NUL_OR_SURROGATE = re.compile("[\x00\ud800-\udfff]")


def decode_json_escapes(text: str) -> str:
    """Decode the escape sequences in `text`, which need not be valid JSON. Drop NULs and lone surrogates."""
    return _ESCAPES.sub(lambda match: _NUL_OR_SURROGATE.sub("", json.loads(f'"{match[0]}"')), text)
