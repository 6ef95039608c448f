"""Maps the spelling variants of a character to one form. Stored search terms depend on the results."""

import unicodedata

import regex

_INVISIBLE = regex.compile(r"[[\p{Default_Ignorable_Code_Point}™]--\u200b]", regex.V1)
# Normalization sorts each run of combining marks in quadratic time. No language stacks more than 16.
_EXCESS_MARKS = regex.compile(r"([\p{M}\uff9e\uff9f]{16})[\p{M}\uff9e\uff9f]+")
_ACCENTS = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Cyrillic}\p{Arabic}\p{Hebrew}])\p{M}+")
_PUNCTUATION = str.maketrans("’‘ʼ‐", "'''-")
# Unicode gives these letters no decomposition.
_BASE_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe"})


def normalize_characters(text: str) -> str:
    """Apply NFKC, remove invisible characters, and map apostrophes and hyphens to ASCII."""
    if text.isascii():
        return text
    text = _EXCESS_MARKS.sub(r"\1", _INVISIBLE.sub("", text))
    return unicodedata.normalize("NFKC", text).translate(_PUNCTUATION)


def fold_letters(text: str) -> str:
    """Remove case and accents."""
    text = text.casefold()
    if text.isascii():
        return text
    unaccented = _ACCENTS.sub("", unicodedata.normalize("NFD", text))
    return unicodedata.normalize("NFC", unaccented).translate(_BASE_LETTERS)
