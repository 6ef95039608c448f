"""Finds the tokens of a statement whose exact spelling matters: identifiers, paths, options and units."""

import re
from functools import lru_cache

_NOUN = (
    "table|column|field|schema|index|collection|bucket|queue|topic|branch|tag|label|directory|folder"
    "|file|path|variable|parameter|function|method|class|module|package|namespace|cluster|host|endpoint|flag"
    "|option|command|repo|repository|env|environment|role|key|alias|username"
)
_NOT_A_NAME = (
    r"(?!(?i:the|an?|this|that|these|those|my|your|our|their|his|her|its|each|every|any|all|no|not|one|is|are|was"
    r"|were|has|have|in|on|at|for|of|to|by|with|from|and|or|as|now|still|named|called)\b)"
)
_NAME = rf"{_NOT_A_NAME}([A-Za-z][\w-]{{0,63}}+)"
# An identifier that a neighbouring word introduces: "the orders table", "the table is named orders", "write
# to table orders."
_IDENTIFIER_BY_CONTEXT = re.compile(
    rf"\b(?i:named|called) {_NAME}"
    rf"|\b(?i:{_NOUN})(?: name)?(?: is(?: now)?| ?[:=])? {_NAME}(?=[.,;)]|$| (?:is|has|and|in|on|for)\b)"
    rf"|\b(?i:the|an?|our|my|your|in|to|from|on) (?={_NAME} (?i:{_NOUN})\b)"
)
_QUOTED = re.compile(r"""`([^`\n]{1,200})`|(?<!\w)["'“‘]([^\s"'“”‘’]{1,200}?)[.,]?["'”’](?!\w)""")
_TOKEN = re.compile(r"""[^\s"'`“”‘’()\[\]{}<>,;]++""")
_URL_ORIGIN = re.compile(r"[a-zA-Z][\w+]{0,15}://[^/]*/?")
_IDENTIFIER_BY_SYNTAX = re.compile(
    # An option, a variable, or a path that starts with "/", "~/", "./" or a drive letter.
    r"--?[A-Za-z]|\$[A-Za-z_]|[~.]{0,2}/\w|[A-Za-z]:\\"
    # snake_case, a relative path, a file name, camelCase, or letters in both cases among digits.
    r"|[^_]*+_|[^/\\]*+[/\\][^/\\]++[/\\]|[\w/-]{2,}\.(?!com$|org$|net$)[A-Za-z]{1,10}$|[a-z]{2,}+[A-Z]"
    r"|(?=\w*\d)(?=\w*[a-z])\w+[A-Z]"
)
# Units whose meaning depends on their case: "MB" and "Mb", "mW" and "MW", "500m" and "500M".
_UNIT = re.compile(
    r"(?<=\d) ?((?:[kKmMgGtTpP]i?)?[bB](?:ps|/s)?|[mMpP](?:Wh?|V|A|Hz|Pa|J|Ω|[gsSmlL])?)(?![\w.]\w|\w)"
)


@lru_cache(maxsize=1_024)
def find_identifiers(text: str) -> tuple[str, ...]:
    """Return the identifiers, paths and options of `text`, as written."""
    identifiers = [match[match.lastindex or 0] for match in _QUOTED.finditer(text)]
    if not text.isupper():
        identifiers += (match[match.lastindex or 0] for match in _IDENTIFIER_BY_CONTEXT.finditer(text))
    for match in _TOKEN.finditer(text):
        token = match[0].rstrip(".:!?")
        if origin := _URL_ORIGIN.match(token):
            # The scheme and the host are case-insensitive.
            identifiers += filter(None, [token[origin.end() :]])
        elif "@" not in token and _IDENTIFIER_BY_SYNTAX.match(token[:200]) and not _UNIT.search(token):
            identifiers.append(token)
    return tuple(dict.fromkeys(identifiers))


def find_units(text: str) -> list[str]:
    """Return the units of `text` whose meaning depends on their case."""
    return [unit for unit in _UNIT.findall(text) if unit.lower() != "pm"]


def get_case_signature(text: str) -> list[str]:
    """Return the identifiers and units of `text` that contain capital letters.

    The result is equal for two texts that differ only in the case of ordinary words.
    """
    tokens = (*sorted(find_identifiers(text)), *find_units(text))
    return [token for token in tokens if token != token.lower()]


def has_same_identifiers(first: str, second: str) -> bool:
    """Return whether the texts have the same identifiers, and no units that differ only in case."""
    return not (
        _find_missing_identifiers(first, second)
        or _find_missing_identifiers(second, first)
        or _has_unit_conflict(first, second)
    )


def has_identifier_variant(first: str, second: str) -> bool:
    """Return whether an identifier or a unit differs between the texts only in case or a plural "s"."""
    return _has_unit_conflict(first, second) or any(
        _has_token(other_text.lower(), spelling)
        for text, other_text in ((first, second), (second, first))
        for identifier in _find_missing_identifiers(text, other_text)
        for spelling in (identifier.lower(), f"{identifier.lower()}s", identifier.lower().removesuffix("s"))
    )


def _find_missing_identifiers(text: str, other_text: str) -> list[str]:
    # The first word of a sentence is always capitalized, so its lower-case form also matches.
    text_variants = (other_text, other_text[:1].lower() + other_text[1:])
    return [
        identifier
        for identifier in find_identifiers(text)
        if not any(_has_token(text_variant, identifier) for text_variant in text_variants)
    ]


def _has_token(text: str, token: str) -> bool:
    start = -1
    while token and (start := text.find(token, start + 1)) >= 0:
        end = start + len(token)
        is_partial_match = (text[start - 1 : start].isalnum() and token[0].isalnum()) or text[
            end : end + 1
        ].isalnum()
        if not is_partial_match:
            return True
    return False


def _has_unit_conflict(first: str, second: str) -> bool:
    first_units = find_units(first)
    second_units = find_units(second)
    return first_units != second_units and str(first_units).lower() == str(second_units).lower()
