"""Recognises a statement that an event happened, or will happen, on a date."""

import re

from memory_promotion.text.relative_dates import MONTHS, PAST_VERB_PATTERN

_MONTH = f"(?:{'|'.join(MONTHS)})"
# Relative dates are already resolved. A date without a year is ambiguous, so it does not match.
_DATE = re.compile(
    rf"\b(?:\d{{4}}-\d\d-\d\d|{_MONTH}(?: \d\d?(?:st|nd|rd|th)?,?)? \d{{4}}|[Ii]n (?:Q\d )?(?:19|20)\d\d)\b"
)
_LEADING_DATE = re.compile(
    r"^(?:on|in|around|a few|a couple|several)\b[\w ]{0,30}?\d{4}(?:-\d\d-\d\d)?,? ", re.IGNORECASE
)
_SUBJECT = (
    r"(?:I|we|(?:the|my|our) (?:[\w'./#-]+ ){0,3}?[\w'./#-]+"
    r"|(?-i:[A-Z][\w./#-]*+(?: (?:[A-Z#]|v?\d)[\w./#-]*+){0,2}))"
)
_VAGUE_WORD = re.compile(
    r"\b(?:something|stuff|things?|experience|moment|news|together|more|that(?= (?!\w+ed\b|(?:I|we)\b)))\b",
    re.IGNORECASE,
)
_NON_EVENT_VERB = (
    r"(?:wanted|needed|hoped|wondered|wished|tried|asked|said|told|mentioned|noticed|realized|realised|used"
    r"|seemed|looked|liked|loved|enjoyed|heard|believed|claimed|assumed|planned|had to|had (?:an? )?"
    r"(?:\w+ )?(?:blast|fun|time|day|week|weekend)|(?:was|were)(?! (?:born|[a-z]+ed|due|down)\b)"
    r"|(?:was|were|got) (?:so |really )?(?:tired|excited|bored|stressed|supposed|told|thrilled|inspired))\b"
)
_SCHEDULED_VERB = (
    r"(?:expires?|ends?|starts?|begins?|renews?|ships?|launch(?:es)?|closes?|opens?|retires?|go(?:es)? live)"
    r"(?= (?:on|in|at|around|my|a)\b)|(?:is|are) (?:due|scheduled)|is (?:on|in) (?:\d|the \w+ of|[A-Z])"
    r"|will (?:expire|end|start|begin|renew|ship|launch|close|open|retire|move|be [a-z]+ed)"
    r"|(?:am |are |is )?(?:moving|starting|getting married|graduating|retiring|launching|leaving)"
)
_EVENT = re.compile(
    rf"(?!(?:he|she|they|had|got|just|been|went|took|last|what|who|when|why|how|did|was|is|has|have)\b){_SUBJECT}"
    rf"(?:'m|'re|'ve)? (?:(?:just|even|finally|also|actually|recently|first) )?"
    rf"(?!{_NON_EVENT_VERB})(?:{PAST_VERB_PATTERN}|{_SCHEDULED_VERB})\b",
    re.IGNORECASE,
)


def has_date(text: str) -> bool:
    return _DATE.search(text) is not None


def is_dated_event(clause: str) -> bool:
    return bool(
        has_date(clause) and not _VAGUE_WORD.search(clause) and _EVENT.match(_LEADING_DATE.sub("", clause))
    )
