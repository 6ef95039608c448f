"""Lexical cues in what users say about themselves.

Cues affect an item's rank, which related items accompany it in a context, and which retracted sentences
become forget rules. Text without a cue is still stored and searchable.
"""

import re
from enum import IntEnum

from memory_promotion.text.sentences import is_question


class StatementKind(IntEnum):
    """The kinds of statement, in ascending order of priority in a profile."""

    NONE = 0
    FACT = 1
    PREFERENCE = 2
    # A health or safety constraint, or an instruction for all future answers.
    CONSTRAINT = 3


_FIRST_PERSON = re.compile(
    r"\b(?:i|im|my|me|we|our|mine|ich|mein\w{0,2}|wir|je|mon|nous|yo|mis?|soy|tengo|eu|meu|minha|io|mi[ao]"
    r"|ik|mijn|jag|jestem|mam|я|меня|мо[йяие])\b|\bj'|[我私僕]",
    re.IGNORECASE,
)
_PREFERENCE = re.compile(
    r"\b(?:prefer\w*|avoid\w*|dislik\w*|hates?|stand|fan|only|never|always|usually|tend|rather|aversion"
    r"|refuses?|not|cannot|favou?rite)\b|n['’]t\b",
    re.IGNORECASE,
)
# These stems are shared by most European languages.
_HEALTH_CONSTRAINT = re.compile(
    r"all?[eé]rg|аллерг|алерг|アレルギ|过敏|過敏|알레르기|uczul|intol[eé]ran|anaphyla|epipen"
    r"|\b(?:vegan|v[eé]g[eé]tari|pescatari|kosher|halal|co?el[ií]a[cq]|gluten|diabet|asthma|epilep|pregnan"
    r"|my doctor|wheelchair|pacemaker|medication|phobia|dietary)",
    re.IGNORECASE,
)
# Marks a health condition in a question as the user's own: "safe for my nut allergy", "I'm vegan, what can I
# order".
_OWN_CONDITION = re.compile(r"\b(?:my|our|i['’]m|i am|i have|i['’]ve)\b", re.IGNORECASE)
_INSTRUCTION_VERB = (
    r"(?:answer|reply|respond|write|speak|use|give (?:me|us)|show|include|add|put|keep|format|cite|explain"
    r"|translate|ask|check|confirm|call|address|mention|suggest|recommend|send|tell|book)"
)
_PERSISTENT_INSTRUCTION = re.compile(
    rf"(?:^\W{{0,3}}|\bplease,? |\byou (?:should|must) )(?:always|never) {_INSTRUCTION_VERB}\b"
    r"|^\W{0,3}(?:please,? )?(?:stop (?:us|add|writ|say|ask|call|suggest|apologi[sz])ing|call me"
    r"|address me)\b"
    r"|\b(?:from now on|going forward|in (?:all )?future (?:answers|replies|responses))\b"
    r"|^no \w.{0,40}, ever\b"
    r"|\b(?:keep|make|want|like|prefer|in|all) (?:your|the|short|brief|concise) "
    r"(?:answers|replies|responses)\b",
    re.IGNORECASE,
)
_REPAIR = re.compile(
    r"^\W{0,3}(?:(?:no|nope|nein|non|wait|sorry|perdón|pardon)[,.:—-]|(?:oops|actually|no wait|sorry i)\b)"
    r"|\b(?:i meant|i mean\W*$|correction|my (?:mistake|bad)|make (?:that|it \d)|scratch that|typo)",
    re.IGNORECASE,
)
_CHANGE = re.compile(
    r"\b(?:(?<!for )(?<!right )now|nowadays|these days|no longer|anymore|any more\W*$|again\W*$|instead"
    r"|updated?|turns out|changed|change (?:the|my|our|it|that)|switch(?:ed|ing)?|mov(?:ed|ing)|relocat\w+"
    r"|migrat\w+|renamed|replaced|reschedul\w+|postponed|pushed|cancell?ed|raised|lowered|increased|reduced"
    r"|bumped|cut|dropped|quit|left|stopped|started|joined|sold|gave up|broke up|divorced|passed away|died"
    r"|outgr[eo]wn?|new (?:job|address|number)"
    r"|jetzt|nicht mehr|maintenant|désormais|ahora|ya no|agora|adesso|теперь|больше не)\b|, not\b",
    re.IGNORECASE,
)


def classify_statement(sentence: str, *, is_about_user: bool = False) -> StatementKind:
    """Classify `sentence` by its lexical cues.

    Set `is_about_user` for text that describes the user without a first-person pronoun, such as "Is allergic
    to peanuts".
    """
    is_personal = is_about_user or _FIRST_PERSON.search(sentence) is not None
    # "Since I avoid leather, what do you suggest?" has a statement before its question.
    statement = sentence.rpartition(",")[0] if is_question(sentence) else sentence
    if _PERSISTENT_INSTRUCTION.search(statement):
        return StatementKind.CONSTRAINT
    # A statement often omits its subject, in English and in languages that drop pronouns.
    if has_health_cue(sentence) and (not is_question(sentence) or _OWN_CONDITION.search(sentence)):
        return StatementKind.CONSTRAINT
    if is_personal and _PREFERENCE.search(statement):
        return StatementKind.PREFERENCE
    return StatementKind.FACT if is_personal and not is_question(sentence) else StatementKind.NONE


def has_health_cue(sentence: str) -> bool:
    return _HEALTH_CONSTRAINT.search(sentence) is not None


def has_repair_cue(sentence: str) -> bool:
    """Return whether `sentence` may amend the speaker's previous turn."""
    return _REPAIR.search(sentence) is not None


def has_change_cue(sentence: str) -> bool:
    """Return whether `sentence` may report a change to something that was stated at any earlier time."""
    return _CHANGE.search(sentence) is not None or has_repair_cue(sentence)
