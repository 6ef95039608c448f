"""Parses an attribute statement, such as "My phone is 555-0100".

The value must have the attribute's format, because it supersedes the previous value.
"""

import re

from memory_promotion.domain.memory import Cardinality
from memory_promotion.text.relative_dates import MONTHS

RELATIONSHIP_PATTERN = (
    r"(?:wife|husband|partner|son|daughter|mother|father|sister|brother|dog|cat|manager|boss|doctor)"
)

_ATTRIBUTE = re.compile(
    r"(?P<whose>my|our) (?:new |current )?(?P<attribute>(?:full |first |last )?name|birthday|date of birth"
    r"|time ?zone|pronouns|(?:home |work )?(?:e-?mail(?: address)?|address|phone(?: number)?)|job(?: title)?"
    r"|role|employer|hometown|blood type|\w+ size|working hours|editor|(?:\w+ )?region|stack|manager|boss"
    r"|(?:favou?rite|preferred|default|usual|native|primary|home) (?!one|part|thing|flight)\w+(?: \w+)?"
    rf"|(?P<kin>{RELATIONSHIP_PATTERN})'s (?:name|birthday)) (?:is|are|(?:has )?changed to) (?:now )?"
    r"(?!(?:not|no|so|very|really|in|on file|also|already|still|always|being|going|coming|too|wrong|correct"
    r"|incorrect|the same|missing|out|away|(?-i:[a-z]+(?:[a-df-z]ed|ing)))\b)(?P<value>\S.*)",
    re.IGNORECASE,
)
_PROPER_NOUN_START = r"(?!(?:OK|OOO|AWOL|MIA|WFH)\b)(?-i:[^\W\d_a-z])"
# Words that start a state or a location ("My phone is dead"), not a value.
_STATE_WORD = (
    r"(?:on|off|at|to|up|down|under|over|with|about|for|from|like|dead|broken|slow|full|empty|busy|sick|fine"
    r"|different|hard|easy|long|short|blank|invalid|private|gone|back)\b"
)
# (predicate suffix, value format) pairs. The first suffix that matches the predicate applies.
_VALUE_PATTERNS = [
    (re.compile(rf"(?:.*_)?(?:{suffix})"), re.compile(value_pattern, re.IGNORECASE))
    for suffix, value_pattern in [
        ("name", rf"{_PROPER_NOUN_START}|(?!{_STATE_WORD})\w+(?: \w+)?$"),
        ("job|role|employer|manager|boss|stack|editor|hometown", rf"(?:an? |the )?{_PROPER_NOUN_START}"),
        ("email", r"\S+@"),
        ("address", rf"(?:at )?(?:{_PROPER_NOUN_START}|(?!{_STATE_WORD}).*\d)"),
        ("phone", r"[+(]?\d[\d ().-]{5}"),
        (
            "birthday|birth",
            rf"(?:on )?(?:the )?(?:\d|(?:{'|'.join(month[:3] for month in MONTHS)})\w*\.? \d)",
        ),
        (
            "timezone",
            rf"{_PROPER_NOUN_START}|(?:utc|gmt|[a-z]{{1,2}}[sde]t|[ecmp]t|eastern|central|mountain|pacific)\b",
        ),
        ("region", rf"(?:the )?{_PROPER_NOUN_START}|\S*\d"),
        ("size", r"(?:an? |[A-Z]{2} )?(?:\S*\d|(?:x*[sml]|small|medium|large)\b)"),
        ("hours", r".*\d"),
        (".*", rf"{_PROPER_NOUN_START}|(?!{_STATE_WORD})"),
    ]
]
_CANONICAL_SPELLINGS = {"favourite": "favorite", "color": "colour", "time zone": "timezone", "'s": ""}
_SINGLE_VALUED_RELATIONSHIPS = ("wife", "husband", "partner", "mother", "father")


def parse_attribute(clause: str) -> tuple[str, Cardinality] | None:
    """Return the predicate and cardinality of the attribute that `clause` states, if any."""
    if not (match := _ATTRIBUTE.match(clause)):
        return None
    attribute = re.sub(r"e-?mail(?: address)?", "email", match["attribute"].lower())
    for spelling, canonical_spelling in _CANONICAL_SPELLINGS.items():
        attribute = attribute.replace(spelling, canonical_spelling)
    predicate = re.sub(r"\W+", "_", attribute).replace("phone_number", "phone")
    if not next(
        value_pattern for suffix, value_pattern in _VALUE_PATTERNS if suffix.fullmatch(predicate)
    ).match(match["value"]):
        return None
    # A user can have several sons or dogs, so those attributes are multi-valued.
    is_multi_valued = match["kin"] and match["kin"].lower() not in _SINGLE_VALUED_RELATIONSHIPS
    if match["whose"].lower() == "our":
        predicate = f"our_{predicate}"
    return predicate, "many" if is_multi_valued else "one"
