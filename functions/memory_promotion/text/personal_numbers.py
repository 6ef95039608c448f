"""Detects phone numbers, payment card numbers and IBANs in lower-case text.

A pattern finds numbers of the right format, and `phonenumbers` or `stdnum` validates them. These libraries
are imported only after a match: they are slow to import, and the client loads this module without them.
"""

import re

# Bounds the time on text that is full of digits. A text with more matches of `_POSSIBLE_PHONE` counts as
# having a phone number.
MAX_PHONE_MATCHES = 50

_DIGIT = re.compile(r"\d")
_CARD = re.compile(
    r"(?<![\w.-])[2-6]\d{3}(?:\d{10,15}|([ -])(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5}))(?![\w-])"
)
_IBAN = re.compile(r"\b(?=([a-z]{2}\d\d(?: ?[a-z0-9]){11,30}))")

# These formats count as phone numbers without validation. `phonenumbers` would reject some real numbers: one
# with an obsolete prefix, a non-US number without its country code, or a national number after a plus sign.
_CONVENTIONAL_PHONE = re.compile(
    r"""(?<![a-z0-9])(?:
        \+[1-9](?:[ ().-]{0,2}\d){7,14}(?!\d)  # +44 20 7946 0958
        | (?:\([2-9]\d\d\)[ ]?|(?<!\.)[2-9]\d\d[.-])\d{3}[.-]\d{4}(?![\w-])  # (415) 555-0132
    )""",
    re.VERBOSE,
)
_SEPARATOR = r"[ ()./\u2010-\u2015\u2212-]"
# Other numbers have these formats too, so a match must be in a range that its country has assigned.
# `PhoneNumberMatcher` is not used: it would parse every digit sequence, and match many unseparated order
# numbers.
_POSSIBLE_PHONE = re.compile(
    rf"""(?<![a-z0-9])(?:
        (?:\+[ (]?|(?<![.,:/-])00[ ]?(?=\d{{1,3}}[ (]))  # +49 30/123456, 0049 30 123456
        (?P<international>(?!0)\d(?:{_SEPARATOR}{{0,3}}\d){{6,14}})(?!\d)
        | (?<![.-])(?<!\d\d[ ])  # (415) 555 0132, 415 555-0132
        # With only spaces or slashes it may be a list, as in 256/512/1024, so it requires a label.
        (?!\d{{3}}[ /]+\d{{3}}[ /])
        (?P<national>[2-9]\d\d{_SEPARATOR}{{1,2}}\d{{3}}{_SEPARATOR}\d{{4}})(?![\w-])
    )""",
    re.VERBOSE,
)
# The region of a number without a country code. It includes Canada and the rest of country code 1.
_DEFAULT_REGION = "US"


def has_phone_number(text: str) -> bool:
    return _CONVENTIONAL_PHONE.search(text) is not None or any(
        index == MAX_PHONE_MATCHES or _is_valid_phone_number(match)
        for index, match in enumerate(_POSSIBLE_PHONE.finditer(text))
    )


def _is_valid_phone_number(match: re.Match[str]) -> bool:
    import phonenumbers

    number = match["national"] or f"+{match['international']}"
    try:
        return phonenumbers.is_valid_number(phonenumbers.parse(number, _DEFAULT_REGION))
    except phonenumbers.NumberParseException:
        return False


def has_card_number(text: str) -> bool:
    return any(has_valid_luhn_checksum(match[0]) for match in _CARD.finditer(text))


def has_valid_luhn_checksum(number: str) -> bool:
    """Return whether the digits of `number`, in any script, pass the Luhn check. Separators are ignored."""
    from stdnum import luhn

    return luhn.is_valid("".join(str(int(digit)) for digit in number if digit.isdecimal()))


def has_iban(text: str) -> bool:
    return any(_has_iban_prefix(match[1]) for match in _IBAN.finditer(text))


def _has_iban_prefix(text: str) -> bool:
    """Return whether `text` starts with an IBAN that has a valid checksum.

    The match of `_IBAN` can include the following words, so the checksum is tested after each group.
    """
    account = ""
    for group in text.split():
        account += group
        if len(account) >= 15 and len(_DIGIT.findall(account)) >= 10 and _has_valid_iban_checksum(account):
            return True
    return False


def _has_valid_iban_checksum(account: str) -> bool:
    # `stdnum.iban` would reject the countries that are not in the IBAN registry, such as Iran and Morocco.
    from stdnum.iso7064 import mod_97_10

    return mod_97_10.is_valid(account[4:] + account[:4])
