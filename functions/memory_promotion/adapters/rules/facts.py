"""Recognises a clause in which a user states a durable fact about themselves."""

import re
from typing import NamedTuple

from memory_promotion.adapters.rules.attributes import RELATIONSHIP_PATTERN, parse_attribute
from memory_promotion.adapters.rules.places import has_toponym_prefix
from memory_promotion.domain.memory import Cardinality
from memory_promotion.text.relative_dates import WEEKDAYS


class FactType(NamedTuple):
    predicate: str
    cardinality: Cardinality
    confidence: float = 0.8


_PROPER_NOUN_START = r"(?:the )?(?-i:[^\W\d_a-z])"
_OBJECT_START = (
    r"(?!(?:I|me|his|the|to|a|an|my|our|all|both|one|so|too|when|if|how|what|where|more|some|not"
    r"|being able)\b)\w"
)
_QUALIFIED_OBJECT = r"(?:my|our) \w+ (?:in|as|with|without|black)\b"
_RECURRENCE = (
    r"\b(?:daily|weekly|monthly|quarterly|nightly|from now on|going forward|by default|in general"
    r"|(?:every|each) (?:\w*day|week|month|year|morning|evening|night|weekend))\b"
)
_FREQUENCY_ADVERB = r"(?:always|usually|never|normally|typically|generally)"
_ROLE = (
    r"(?:\w{3,}(?:er|or|ist|ian)|student|nurse|chef|consultant|accountant|assistant|architect|analyst|pilot"
    r"|attorney|lead|agent|veteran|parent|mom|mum|dad|citizen|resident|dev|admin|coach|cto|ceo)"
)
_ACTION_VERB = (
    r"(?:use|write|reply|respond|answer|send|book|pay|fly|travel|order|drink|eat|work|run|deploy|address|cc"
    r"|include|format|show|ask|call|email|text|schedule|choose|pick|add|cite|suggest|recommend|speak|commute)"
)

# Matched against the normalized clause: contractions are expanded, and adverbs and negation before the verb
# are removed.
_ALTERNATIVES_BY_FACT_TYPE = {
    FactType("based_in", "many"): (rf"we are based in {_PROPER_NOUN_START}",),
    FactType("comes_from", "many"): (
        rf"I (?:am (?:originally )?from|come from|was born in|grew up in) {_PROPER_NOUN_START}",
    ),
    FactType("works_at", "one"): (
        rf"I (?:work|am working|(?:have )?(?:started|got) (?:working|a (?:new )?job)) (?:at|for) "
        rf"(?!(?:{'|'.join(WEEKDAYS)})(?!\.com)|Christmas|Q\d|EO[DW]){_PROPER_NOUN_START}",
    ),
    FactType("works_as", "one"): (
        r"I (?:work|am working) as an? "
        r"(?!(?:team|pair|group|unit|rule|way|favou?r)(?:$| (?:with|of|to|on|in)\b))\w",
    ),
    FactType("preferred_name", "one"): (
        rf"(?:(?:you can )?call me|I go by) (?!\w+day\b|ASAP){_PROPER_NOUN_START}\w*$",
    ),
    FactType("age", "one"): (r"I am \d{1,3} years old\b",),
    FactType("diet", "one"): (
        r"I am (?:an? )?(?:vegan|vegetarian|pescatarian)\b(?!-| (?:on|during|when|at)\b)",
    ),
    FactType("marital_status", "one"): (r"I am (?:married|single|divorced|widowed)(?:$| to | with )",),
    FactType("allergic_to", "many"): (r"I am (?:\w+ )?allergic to \w", r"I have an? (?:\w+ ){1,2}allergy"),
    FactType("has_condition", "many"): (
        r"I am (?:\w+[ -]intolerant|gluten[ -]free|diabetic|co?eliac|colou?r[ -]?blind|deaf|blind$|dyslexic)",
        r"I am (?:left-handed|hard of hearing)|I use a wheelchair",
        r"I have (?:type \d )?(?:diabetes|asthma|epilepsy|adhd|dyslexia)\b",
    ),
    FactType("consumes", "many"): (rf"I (?:can ?not )?(?:eat|drink) {_OBJECT_START}",),
    FactType("speaks", "many"): (rf"I (?:speak|am fluent in) {_PROPER_NOUN_START}",),
    FactType("likes", "many", 0.7): (
        r"I am an? (?:(?:big|huge) )?fan of \w",
        rf"I (?:like|love|enjoy|adore|am into|hate|dislike|can ?not stand) "
        rf"(?:{_OBJECT_START}|to \w+ \w|{_QUALIFIED_OBJECT})",
    ),
    FactType("is_a", "many"): (
        r"I am an? (?!bit|little|lot|(?:\w+ )?(?:believer|sucker|goner|customer|passenger|user)\b)"
        rf"(?:[\w-]+ ){{0,3}}{_ROLE}(?:$|,| (?:at|in|for|with|of|on|by)\b)",
    ),
    FactType("has", "many"): (
        r"I (?:have|own) (?:an?|\d\d?|two|three|four|five) (?:[\w-]+ )?"
        rf"(?:{RELATIONSHIP_PATTERN}s?|kids?|child|children|pets?|puppy|twins)"
        r"(?:$|,| (?:named|called|and|who)\b)",
        rf"I (?:own|drive) an? (?:\d{{4}} )?(?:{_PROPER_NOUN_START}|car|house|flat|business)",
    ),
    FactType("prefers", "many"): (
        rf"(?:I|we) prefer (?:{_OBJECT_START}|{_QUALIFIED_OBJECT}|.*\b(?:over|rather than) \w)",
        r"(?:I|we) prefer (?:not )?to (?!.*\b(?:the|my|our|a|an|any|everything)\b)\w+ \w",
    ),
    FactType("uses", "many", 0.7): (
        rf"(?:I|we) (?:use|code in|program in) (?:{_PROPER_NOUN_START}|\w+ (?:for|as|at work)\b|\w+$)",
    ),
    FactType("wants", "many"): (
        rf"(?:I|we) (?:want|need|would like) (?!to (?!get|receive|be )|the ).*{_RECURRENCE}",
    ),
    FactType("habit", "many", 0.7): (
        rf"(?:I|we) {_FREQUENCY_ADVERB} (?:{_ACTION_VERB} \w|(?:prefer|want|take|sit) (?!to\b)\w)",
        rf"(?:I|we) (?:{_ACTION_VERB}|go|play|swim|practi[sc]e) .*{_RECURRENCE}",
    ),
    FactType("instructs", "many"): (
        rf"(?:always|never) {_ACTION_VERB} \w",
        r"(?:from now on|going forward|in (?:the )?future),? (?:please |always |never |do not )*"
        rf"(?:{_ACTION_VERB}|keep|give|make|put) \w",
    ),
}
_PATTERN_BY_FACT_TYPE = {
    fact_type: re.compile("|".join(alternatives), re.IGNORECASE)
    for fact_type, alternatives in _ALTERNATIVES_BY_FACT_TYPE.items()
}
_RESIDENCE = re.compile(
    r"(?:(?:(?:I|we) (?:live|reside|(?:am|are|have been) living)|I am based) in"
    r"|(?P<moved>I (?:have )?(?:moved|relocated) (?:back )?(?:from [\w ]{1,30} )?to)) "
    r"(?:(?-i:downtown|central|rural|north|south|east|west)(?:ern)? )?(?P<place>.+)",
    re.IGNORECASE,
)
_APPLICATION_NAME = re.compile(
    r"(?:Slack|Excel|(?:Neov|V)im|Emacs|Jira|Notion|Outlook|Gmail|Teams|Figma|VS ?Code|GitHub)\b"
)
_CONTRACTIONS = {"'m": " am", "'re": " are", "'ve": " have", "'d": " would", "can't": "cannot", "n't": " not"}
_CONTRACTION = re.compile("|".join(_CONTRACTIONS), re.IGNORECASE)
_PREVERBAL_MODIFIERS = re.compile(
    r"^((?:I|we)(?: am| are| have)?)((?: (?:really|also|just|now|currently|actually|absolutely|still|recently"
    r"|finally|mostly|mainly|only|much|strongly|definitely|totally|no longer|do|not))+)\b",
    re.IGNORECASE,
)
_ADDITIVE_CUE = re.compile(
    r"\b(?:also|too|as well|part[- ]time|on the side|(?:on|at) (?:week)?(?:ends|days)|\w+days)\b"
    r"|[,.(] ?(?:but |though )?(?:only|except)\b|\bbut (?:only|not|just)\b",
    re.IGNORECASE,
)
_CESSATION_CUE = re.compile(r"\bno longer\b|\bany ?more$", re.IGNORECASE)
_ENDED_HABIT = re.compile(rf"(?:I|we) (?P<verb>want|need|{_ACTION_VERB}) {_OBJECT_START}", re.IGNORECASE)


def find_fact_type(clause: str) -> FactType | None:
    expanded_clause = _CONTRACTION.sub(lambda match: _CONTRACTIONS.get(match[0].lower(), match[0]), clause)
    adverbs = _PREVERBAL_MODIFIERS.match(expanded_clause)
    is_negated = adverbs is not None and re.search(r"\b(?:no|not)\b", adverbs[2].lower()) is not None
    affirmative_clause = _PREVERBAL_MODIFIERS.sub(r"\1", expanded_clause)
    if attribute := parse_attribute(expanded_clause):
        return FactType(*attribute)
    fact_type = _find_residence_fact_type(affirmative_clause) or next(
        (
            fact_type
            for fact_type, pattern in _PATTERN_BY_FACT_TYPE.items()
            if pattern.match(affirmative_clause)
        ),
        None,
    )
    if not is_negated:
        # An additive cue makes the fact multi-valued, so that "I also work at Stanford" or "I live in Nice,
        # but only in June" supersedes no other value.
        return fact_type and (
            fact_type._replace(cardinality="many") if _ADDITIVE_CUE.search(expanded_clause) else fact_type
        )
    if (
        not fact_type
        and _CESSATION_CUE.search(expanded_clause)
        and (habit := _ENDED_HABIT.match(affirmative_clause))
    ):
        fact_type = FactType(
            {"want": "wants", "need": "wants", "use": "uses"}.get(habit["verb"].lower(), "habit"), "many"
        )
    # A negation has no new value: "I no longer live in Paris" must not supersede "I live in Oslo". With
    # cardinality "many", it supersedes only the memories that the judge finds it contradicts.
    return fact_type and fact_type._replace(cardinality="many")


def _find_residence_fact_type(clause: str) -> FactType | None:
    """Return the fact type of `clause` if it says where the user lives or has moved to.

    Only a likely toponym gives `lives_in`: "I moved to Postgres" and "I live in Excel" must not supersede "I
    live in Paris".
    """
    if not (match := _RESIDENCE.match(clause)):
        return None
    is_proper_noun = re.match(_PROPER_NOUN_START, match["place"])
    if has_toponym_prefix(match["place"]) or (
        is_proper_noun and not match["moved"] and not _APPLICATION_NAME.match(match["place"])
    ):
        return FactType("lives_in", "one")
    return FactType("moved_to", "many", 0.7) if is_proper_noun and match["moved"] else None
