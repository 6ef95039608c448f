"""Classifies the token or phrase in the position of a secret."""

import re
from collections.abc import Iterator
from enum import IntEnum
from itertools import takewhile

from memory_promotion.adapters.credential_rules.labels import LabelKind
from memory_promotion.adapters.credential_rules.vocabulary import (
    DESCRIPTIVE_WORDS,
    FUNCTION_WORDS,
    PHRASE_OPENERS,
)
from memory_promotion.text.sentences import Span

# Enough for a recovery phrase of 24 words.
MAX_CLAUSE_TOKENS = 26
MAX_TOKEN_LENGTH = 256
NUMERIC_KINDS = (LabelKind.PIN, LabelKind.ACCESS_CODE, LabelKind.CARD_CODE)
# Only this many tokens at the start of a clause are searched for an opaque token (see `is_opaque`).
_MAX_LOOKAHEAD = 6


class Certainty(IntEnum):
    """How strongly the syntax indicates that a secret follows. A higher level allows more kinds of value."""

    # "password X": only an opaque token directly after the label.
    ADJACENT = 0
    # "a password is X": an opaque token in the clause.
    POSSIBLE = 1
    # "password: X": also words, if they are the whole clause.
    LIKELY = 2
    # "my password is X": also words that start the clause.
    CERTAIN = 3


PLACEHOLDER_PATTERN = re.compile(
    r"(?i)[\[{=]|<(?!3\w)|\((?!\w+\)\w)|\$[{(]|\$(?-i:[A-Z_][A-Z_0-9]*|[a-z_]+)$|%(?:\(|s$|\w+%$)|[x*.•…_#-]+$"
    r"|[\w-]{1,12}(?:\.{3}|…)$|your[ _-]|arn:|\w+://|[~.]*/[a-z]+(?:/|$)"
    r"|(?:null|none|nil|true|false|undefined|redacted)$"
)
SOURCE_CODE_PATTERN = re.compile(
    r"(?i)[a-z_][\w.]*[(\[](?:[a-z_]{2}|\)|\d?$)|(?:var)?char\(|[a-z_]+(?:\.[a-z_]+)+$"
    r"|(?:[a-z_]*_|(?-i:[a-z]+(?=[A-Z]))|api)?(?:password|key|token|secret)(?:_[a-z]+)*$"
    r"|(?:\w*str|string|bytes|bool|value|required|optional|expired|hidden|unchanged|unknown|missing|invalid)$"
)
_TECHNICAL_TERM = re.compile(
    r"(?i)(?:(?:sha|aes|md|base|argon|pbkdf|utf|rsa|ed|hs|rs|wpa|oauth|fido|pkcs|erc|x)-?\d+(?:id)?|1password\d?|2fa"
    r"|\d{1,4}\+?-?(?:char(?:acter)?|digit|bit|byte|word|day|month|hour|min(?:ute)?|factor)s?)(?:[-/][a-z]+)*$"
    r"|\d{1,2}(?:st|nd|rd|th|[ap]m|:\d\d\w*)$|\d{1,3}-\d{1,3}$|\d+%$"
)
# A date, a version, an address or a file name.
_OTHER_FORMAT = re.compile(
    r"(?i)\d{4}-\d\d-\d\d|v?\d+(?:\.\d+)+$"
    r"|[\w.+-]+@[\w-]+(?:\.[a-z]{2,})+$|[\w./-]+\.(?:com|org|net|io|txt|json|ya?ml|env|pem|md|py)$"
)
_OPAQUE = re.compile(r"[0-9]|[!@#$%^&+=*?~][A-Za-z]|[A-Za-z][@#$%^&]")
# Dictionary words and short numbers, joined by separators: `primary-500`, `prod/db/main-2`.
_NAME_PART = r"(?:[a-z]{1,14}(?:[A-Z][a-z]{2,14}){0,3}|[A-Z]{1,14}|[A-Za-z]?\d{1,4}(?:[a-z]{1,3})?)"
_SYMBOLIC_NAME = re.compile(rf"[$-]{{0,2}}(?=[A-Za-z]){_NAME_PART}(?:[_./:-]{_NAME_PART})+")
# A symbolic name that refers to a stored key: `alias/db-2`, `kms-key-01`.
_KEY_REFERENCE = re.compile(r"(?i)/|(?<![a-z])(?:key|kms|alias|vault)(?![a-z])")
_PASSWORD_SYMBOL = re.compile(r"[!$^*?]|[A-Z].*[@#%&+~]|[@#%&+~].*[A-Z]")
# A handle, a reference to an issue, a price, a package version, URL encoding or an expression.
_SYMBOL_NOTATION = re.compile(
    r"(?i)[@#]\w+$|(?:issue|ticket|bug|pr)#|\w{0,3}\$\d+[km]?(?:-|$)|.*(?:\+\+|\d\.\d|%2[0f]|[=/:\[{\\|])"
)
# Product names have one number, at their end or before a capital: `Windows11`, `iPhone15Pro`.
_INTERLEAVED = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*(?:[A-Za-z]\d+[a-z]{2}|\d[A-Za-z]+\d))[A-Za-z\d]{8,}")
_RANDOM_RUN = re.compile(r"(?<![A-Za-z\d])(?=[A-Za-z]*\d+[A-Za-z]+\d)[A-Za-z\d]{16}")
_ASSIGNMENT = re.compile(r".*[:=][^=]")
_WORD = re.compile(r"[^\W\d_]+(?:[-_./][^\W\d_]+)*!*")
_PARTICIPLE = re.compile(r"\w{2,}(?:ed|[ai]ble|less|where|ical)$")
# Suffixes of adjectives and adverbs. Passwords such as "butterfly" and "sterling" have them too, so a match
# alone does not rule out a password.
_MODIFIER = re.compile(r"\w{2,}(?:ing|ly|ive|ous|ful|ory|ary|ient)$")

_CJK = r"\u0e00-\u0e7f\u3000-\u30ff\u3400-\u9fff\uac00-\ud7af\uff00-\uffef"
TOKEN_PATTERN = re.compile(rf"""[^\s"“”„«»`{_CJK}]{{1,{MAX_TOKEN_LENGTH}}}""")
_QUOTED_VALUE = re.compile(
    r"""(?:"(?![\s,:)}\]])([^"\n]{3,200})"|'([^'\n]{3,200})'(?!\w)|`([^`\n]{3,200})`"""
    r"""|[“„«「‘] ?([^“”»」'\n]{3,200}?) ?[“”»」'])"""
)
_DIGITS = re.compile(r"\d(?:[ -]?\d){2,11}(?![\w%]|[.,:/-]\d)")
# A keyword argument, or a row of a table.
_OTHER_FIELD = re.compile(r"[a-z_]+=[^=]|.*[|,;]")
_TRAILING_PUNCTUATION = ".,;:?)]}*'|"
_CLAUSE_END = re.compile(
    r"""(?i)[*')]*(?:[.,;!?](?!\w)| *(?:[\n"`|(#—–]|-\s|\Z)"""
    r"| (?:and|but|so|if|please|btw|by the|now|today|yesterday|last|this|thanks|lol)\b)"
)


def is_opaque(token: str, *, is_stated: bool = False) -> bool:
    """Return whether `token` has digits or symbols, and is not a placeholder, code or a technical term.

    Set `is_stated` if `token` directly follows its label. A date, a version, an address or a file name then
    counts as opaque too.
    """
    return (
        len(token) >= 4
        and _OPAQUE.search(token) is not None
        and not (
            PLACEHOLDER_PATTERN.match(token)
            or SOURCE_CODE_PATTERN.match(token)
            or _TECHNICAL_TERM.match(token)
        )
        and (is_stated or not _OTHER_FORMAT.match(token))
    )


def has_password_symbols(token: str) -> bool:
    """Return whether `token` mixes letters, digits and symbols like a password, such as `Qw7!zzPa`."""
    stripped_token = token[:MAX_TOKEN_LENGTH].rstrip("!")
    return (
        len(stripped_token) >= 6
        and _PASSWORD_SYMBOL.search(stripped_token) is not None
        and any(map(str.isdigit, stripped_token))
        and any(map(str.islower, stripped_token))
        and not _SYMBOL_NOTATION.match(stripped_token)
        and is_opaque(stripped_token)
    )


def is_random_key(token: str) -> bool:
    """Return whether `token` has 16 or more interleaved letters and digits, and is not a URL or file name."""
    truncated_token = token[:MAX_TOKEN_LENGTH]
    return (
        _RANDOM_RUN.search(truncated_token) is not None
        and is_opaque(truncated_token)
        and not _ASSIGNMENT.match(truncated_token)
    )


def is_strongly_opaque(token: str, kind: LabelKind) -> bool:
    """Return whether `token` is random enough to count as a secret anywhere near a label of `kind`.

    `hunter22` and `Auth0` are opaque, but not strongly opaque.
    """
    if has_password_symbols(token):
        return True
    if kind is LabelKind.KEY and is_random_key(token):
        return True
    is_password = kind in (LabelKind.PASSWORD, LabelKind.FOREIGN, LabelKind.KEY)
    return (
        is_password
        and _INTERLEAVED.fullmatch(token[:MAX_TOKEN_LENGTH].rstrip("!")) is not None
        and is_opaque(token)
    )


def is_clause_end(text: str, offset: int) -> bool:
    return _CLAUSE_END.match(text, offset) is not None


def is_symbolic_name(token: str) -> bool:
    return _SYMBOLIC_NAME.fullmatch(token) is not None


def is_opaque_secret(token: str, kind: LabelKind, *, is_stated: bool = False) -> bool:
    if not is_opaque(token, is_stated=is_stated):
        # A run of 16 or more letters is unlikely to be a dictionary word.
        return kind is LabelKind.KEY and len(token) >= 16 and token.isascii() and token.isalpha()
    if kind is LabelKind.AMBIGUOUS:
        is_long = len(token) >= 12 or (len(token) >= 7 and not token.isupper())
        return is_long and not token.isdigit() and not is_symbolic_name(token)
    if kind in (LabelKind.PIN, LabelKind.CARD_CODE):
        return is_strongly_opaque(token, LabelKind.PASSWORD)
    if kind is LabelKind.KEY and is_symbolic_name(token) and _KEY_REFERENCE.search(token):
        return False
    if kind in (LabelKind.KEY, LabelKind.ACCESS_CODE):
        return len(token) >= (12 if token.isdigit() else 6)
    return not (len(token) == 4 and token.startswith(("19", "20")) and token.isdigit())


def is_password_word(token: str, *, ends_clause: bool = True) -> bool:
    """Return whether `token` is a word that may be a password, rather than a description of one.

    "swordfish" may be a password, and "auto-generated" is a description.
    """
    if not _WORD.fullmatch(token) or PLACEHOLDER_PATTERN.match(token) or token.lower() in DESCRIPTIVE_WORDS:
        return False
    if "_" in token and SOURCE_CODE_PATTERN.match(token):
        return False
    # An inner capital marks a password, regardless of the suffix: "ManUnited".
    if re.fullmatch(r"(?:[A-Z][a-z]+){2,}", token):
        return True
    parts = re.split(r"[-_./]", token.rstrip("!").lower())
    unusual_part_count = sum(not _is_ordinary_word(part, ends_clause) for part in parts)
    if len(parts) == 1:
        return unusual_part_count == 1
    last_part = parts[-1]
    return unusual_part_count >= 2 or not (
        last_part in DESCRIPTIVE_WORDS or _PARTICIPLE.match(last_part) or _MODIFIER.match(last_part)
    )


def _is_ordinary_word(word: str, ends_clause: bool) -> bool:
    if word in FUNCTION_WORDS or word in DESCRIPTIVE_WORDS or _PARTICIPLE.match(word):
        return True
    return not ends_clause and _MODIFIER.match(word) is not None


def read_token_span(text: str, start: int) -> Span:
    """Return the span of the token at `start` without surrounding punctuation, or an empty span."""
    match = TOKEN_PATTERN.match(text, start)
    if not match:
        return Span(start, start)
    # A backslash before the closing quote of a JSON string belongs to an escape.
    token = match[0].rstrip(_TRAILING_PUNCTUATION + "\\")
    return Span(start + len(token) - len(token.lstrip("*'")), start + len(token))


def find_secret_value(text: str, start: int, kind: LabelKind, certainty: Certainty) -> Iterator[Span]:
    """Yield the span of the secret in the clause at offset `start`, if any. `kind` is its label's kind."""
    is_password = kind in (LabelKind.PASSWORD, LabelKind.FOREIGN)
    if kind in NUMERIC_KINDS and (digits := _find_digit_span(text, start, kind)):
        yield digits
        return
    if quoted := _QUOTED_VALUE.match(text, start):
        span = Span(*quoted.span(quoted.lastindex or 0))
        value = text[slice(*span)]
        is_phrase = is_password and certainty >= Certainty.LIKELY and not PLACEHOLDER_PATTERN.match(value)
        is_key = kind is LabelKind.KEY and certainty is Certainty.CERTAIN and value.isalpha()
        if is_phrase or is_key or (" " not in value and is_opaque_secret(value, kind, is_stated=True)):
            yield span
        return
    clause = _read_clause_spans(text, start, 1 if certainty is Certainty.ADJACENT else MAX_CLAUSE_TOKENS)
    tokens = [text[slice(*span)] for span in clause]
    if not tokens or PLACEHOLDER_PATTERN.match(tokens[0]):
        return
    if (
        is_password
        and certainty >= Certainty.LIKELY
        and (phrase := _find_passphrase_span(text, clause, kind, certainty))
    ):
        yield phrase
        return
    if is_password and certainty is Certainty.CERTAIN and len(tokens) == 1 and _DIGITS.fullmatch(tokens[0]):
        yield clause[0]
        return
    for span, token in zip(clause[:_MAX_LOOKAHEAD], tokens, strict=False):
        is_other_field = certainty < Certainty.LIKELY and _OTHER_FIELD.match(token)
        if token.lower() in PHRASE_OPENERS or PLACEHOLDER_PATTERN.match(token) or is_other_field:
            return
        is_first = span is clause[0]
        is_stated = is_first and certainty >= Certainty.LIKELY and kind not in NUMERIC_KINDS
        is_secret = is_opaque_secret(token, kind, is_stated=is_stated)
        if is_secret and (is_first or (is_password and not token.isdigit())):
            yield span
            return


def _find_digit_span(text: str, start: int, kind: LabelKind) -> Span | None:
    digits = _DIGITS.match(text, start + text.startswith(('"', "'", "`"), start))
    if not digits or (kind is not LabelKind.CARD_CODE and len(digits[0]) < 4):
        return None
    return Span(*digits.span())


def _read_clause_spans(text: str, start: int, limit: int) -> list[Span]:
    clause: list[Span] = []
    while len(clause) < limit and (span := read_token_span(text, start)).end > span.start:
        clause.append(span)
        if not text.startswith(" ", span.end):
            break
        start = span.end + 1
    return clause


def _find_passphrase_span(
    text: str, clause: list[Span], kind: LabelKind, certainty: Certainty
) -> Span | None:
    """Return the span of the password of one or more words that starts `clause`, if any."""
    tokens = [text[slice(*span)] for span in clause]
    if certainty is Certainty.LIKELY and SOURCE_CODE_PATTERN.match(tokens[0]):
        return None
    # A passphrase may contain any word, so it is recognised by its consecutive content words.
    first_index = 1 if tokens[0].lower() in ("the", "my", "a", "i") else 0
    content_tokens = list(takewhile(_is_content_token, tokens[first_index:]))
    if not content_tokens:
        return None
    last_index = first_index + len(content_tokens) - 1
    ends_clause = is_clause_end(text, clause[last_index].end)
    password_flags = [
        is_password_word(token, ends_clause=ends_clause and index == len(content_tokens) - 1)
        for index, token in enumerate(content_tokens)
    ]
    is_certain = certainty is Certainty.CERTAIN and kind is LabelKind.PASSWORD
    is_sentence = is_certain and tokens[0].lower() == "i" and len(content_tokens) >= 2
    if is_sentence or sum(password_flags) >= (3 if is_certain else 5):
        # Extend the passphrase to the end of the clause, past function words: "blue cats eat the moon".
        while last_index + 1 < len(clause) and not is_clause_end(text, clause[last_index].end):
            last_index += 1
    elif first_index or not (ends_clause or is_certain):
        return None
    elif len(content_tokens) == 1:
        if not (password_flags[0] and len(content_tokens[0]) >= 3) or tokens[1:2] in (["of"], ["than"]):
            return None
    elif sum(password_flags) < 3 and not all(password_flags):
        # "open sesame" is a password, but "expiring Friday" is not.
        is_predicate = _PARTICIPLE.match(content_tokens[0]) or _MODIFIER.match(content_tokens[0])
        if is_predicate or not (
            ends_clause and ((is_certain and password_flags[0]) or password_flags[1:] == [True])
        ):
            return None
    return Span(clause[0].start, clause[last_index].end)


def _is_content_token(token: str) -> bool:
    is_word = _WORD.fullmatch(token) is not None and token.lower().rstrip("!") not in FUNCTION_WORDS
    return is_word or (token.isalnum() and not _TECHNICAL_TERM.match(token) and not token.isalpha())
