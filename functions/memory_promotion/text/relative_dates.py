"""Replaces relative dates in English text with absolute ones, so that a memory stays true as it ages.

The client imports this module through `content_flags`, so it must use only the standard library.
"""

import re
from collections.abc import Iterator
from datetime import date, datetime, timedelta

# The names in the `calendar` module are not used, because they follow the process's locale.
MONTHS = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
]
MONTH_ABBREVIATIONS = [name[:3] for name in MONTHS]
WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
PAST_VERB_PATTERN = (
    r"(?:[a-z]+[a-df-z]ed|agreed|went|got|had|was|were|did|took|made|bought|sold|met|left|lost|won|broke|ran"
    r"|began|became|came|gave|sent|paid|built|wrote|found|saw|fell|flew|spent|quit|held|spoke|drove)"
)
_NUMBER_WORDS = {"a": 1, "an": 1} | {
    word: count
    for count, word in enumerate(
        ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"], 1
    )
}
_DAY_OFFSETS = {
    "day before yesterday": -2,
    "yesterday": -1,
    "today": 0,
    "tomorrow": 1,
    "day after tomorrow": 2,
}
_PERIOD_OFFSETS = {"last": -1, "this past": -1, "this": 0, "next": 1, "this coming": 1}
_CONTEXT_LENGTH = 120
_MAX_IDIOM_LENGTH = 30

_COUNT = rf"(?:\d{{1,3}}|{'|'.join(_NUMBER_WORDS)})"
_UNIT = r"(?:day|week|fortnight|month|year)"
_DAY_PART = r"(?:morning|afternoon|evening|night)"
_RELATIVE_DATE = re.compile(
    r"(?<![\w./`\"“$@#-])(?:"
    rf"(?:the (?=day))?(?P<day>{'|'.join(_DAY_OFFSETS)})(?: (?P<day_part>{_DAY_PART}))?"
    rf"|(?P<tonight>tonight)|(?P<part_step>last(?= night)|this) (?P<part>{_DAY_PART})"
    rf"|(?:on )?(?P<step>{'|'.join(_PERIOD_OFFSETS)}|on(?= \w+day))"
    rf" (?P<period>weekend|week|month|quarter|year|{'|'.join(WEEKDAYS)})(?! of\b)"
    rf"|(?P<vague>(?:few|several|couple(?: of)?) {_UNIT}s) ago"
    rf"|(?P<ahead>in )?(?P<count>{_COUNT}) (?P<unit>{_UNIT})s?"
    r"(?(ahead)(?:(?:'s?)? time| from now)?(?! (?:of|or|and a|ago|from|after|before)\b)"
    r"| (?P<direction>ago|from now))"
    r")(?P<owns>['’]s)?(?![\w(/-]|\.\w)",
    # Without `re.ASCII`, a long s or a dotless i would match, and the lookup in the tables above would fail.
    re.IGNORECASE | re.ASCII,
)
_IDIOM = re.compile(
    r"no tomorrow|(?:n't|not) born yesterday|here today|gone tomorrow"
    r"|(?:like|as if) (?:it was )?(?:\w+ )?yesterday"
    r"|tomorrow (?:is another|is a new|never comes)|(?:leaders|world|youth|kids|stars) of to(?:day|morrow)"
    r"|(?:yesterday|today|tomorrow)'s (?:news|world|society|age|standards|date|youth|leaders|economy)"
    r"|(?:needed|wanted) (?:it|this|that) yesterday"
)
_SENTENCE_END = re.compile(r"[.!?;]\s|\n")
_HABIT = re.compile(r"\b(?:always|usually|normally|typically|whenever)\b")
_DETERMINER = re.compile(r"\b(?:the|my|our|your|his|their|its|every|each) $")
_PART_OF_A_NUMBER = re.compile(r"(?:\d[,.]?|\b(?:half|hundred(?: and)?|\w+ty|or|to)) ?$")
_PREPOSITION = re.compile(
    r"\b(?:since|until|till|by|from|before|after|of|for|on|than|to|through|between|during|about|over) $"
)
_PASSIVE = re.compile(rf"(?:\b(?:is|are|am|be|being|gets?|getting)|'m|'re) {PAST_VERB_PATTERN}\b")
_PAST = re.compile(rf"\b{PAST_VERB_PATTERN}\b")
_FUTURE = re.compile(r"\bwill\b|'ll\b|\bgoing to\b")
_DURATION = re.compile(r"\b(?:can|could|every|each|once|twice|times|first time)\b|^[a-z]{3,}[^\Wisu]s \w+ $")


def replace_relative_dates(text: str, stated_at: datetime) -> str:
    """Replace each relative date in `text` with an absolute one.

    Days are counted in the UTC offset of `stated_at`. Weeks start on Monday.
    """
    return _RELATIVE_DATE.sub(lambda match: _build_replacement(match, stated_at.date()), text)


def resolve_relative_dates(text: str, now: datetime) -> Iterator[str]:
    """Yield each exact relative date in `text` as an absolute one, such as "in the week of 2025-02-17"."""
    for match in _RELATIVE_DATE.finditer(text):
        if not match["vague"] and (date_phrase := _resolve_date_phrase(match, now.date())):
            yield " ".join(date_phrase)


def has_past_tense(text: str) -> bool:
    return _is_past_tense(_fold_case_and_apostrophes(text))


def _get_surrounding_text(match: re.Match[str]) -> tuple[str, str]:
    """Return the normalized text before and after `match`, within its sentence."""
    text = match.string
    start, end = match.span()
    preceding_text = _SENTENCE_END.split(
        _fold_case_and_apostrophes(text[max(0, start - _CONTEXT_LENGTH) : start])
    )[-1]
    following_text = _SENTENCE_END.split(_fold_case_and_apostrophes(text[end : end + _CONTEXT_LENGTH]))[0]
    return preceding_text, following_text


def _is_sentence_start(preceding_text: str) -> bool:
    return not any(map(str.isalnum, preceding_text)) or preceding_text.endswith(": ")


def _resolve_date_phrase(match: re.Match[str], today: date) -> tuple[str, str] | None:
    """Return the preposition and the date for `match`, or None if it is a name, an idiom or a duration."""
    preceding_text, following_text = _get_surrounding_text(match)
    is_name = not _is_sentence_start(preceding_text) and match[0].istitle()
    if is_name or not _is_relative_to_now(match, preceding_text, following_text):
        return None
    return _compute_date_phrase(
        match, today, bool(match["period"]) and _is_past_tense(preceding_text + following_text)
    )


def _build_replacement(match: re.Match[str], today: date) -> str:
    if not (date_phrase := _resolve_date_phrase(match, today)):
        return match[0]
    preposition, date_text = date_phrase
    preceding_text, following_text = _get_surrounding_text(match)
    is_subject = _is_sentence_start(preceding_text) and following_text.startswith((" is ", " was "))
    if match["owns"]:
        phrase = f"{date_text}'s" if date_text.startswith("the ") else f"the {date_text}"
    elif not preposition or _PREPOSITION.search(preceding_text) or is_subject:
        phrase = date_text
    else:
        phrase = f"{preposition} {date_text}"
    return phrase[0].upper() + phrase[1:] if match[0][0].isupper() else phrase


def _is_relative_to_now(match: re.Match[str], preceding_text: str, following_text: str) -> bool:
    sentence = preceding_text + _fold_case_and_apostrophes(match[0]) + following_text
    start = len(preceding_text)
    idioms = (
        _IDIOM.finditer(sentence, start - _MAX_IDIOM_LENGTH, start + _MAX_IDIOM_LENGTH)
        if match["day"]
        else ()
    )
    if any(idiom.start() <= start < idiom.end() for idiom in idioms) or _HABIT.search(preceding_text):
        return False
    if match["ahead"]:
        # "I built it in two weeks" and "Refunds arrive in five days" state durations, not dates.
        return bool(_FUTURE.search(preceding_text)) or not (
            _is_past_tense(preceding_text) or _DURATION.search(preceding_text)
        )
    if match["count"]:
        return not _PART_OF_A_NUMBER.search(preceding_text)
    if (match["step"] or "").lower() == "on":
        # "Backups run on Sunday" names no specific Sunday, and "on Friday, 7 March" is already dated.
        is_dated = re.match(
            rf",? (?:the )?(?:\d|last|next|(?:{'|'.join(MONTHS).lower()}) \d)", following_text
        )
        return not is_dated and (_is_past_tense(sentence) or bool(_FUTURE.search(sentence)))
    return not _DETERMINER.search(preceding_text)


def _compute_date_phrase(match: re.Match[str], today: date, is_past: bool) -> tuple[str, str]:
    """Return the preposition and the absolute date for `match`, such as `("on", "2026-03-01")`."""
    groups = {name: (value or "").lower() for name, value in match.groupdict().items()}
    if groups["vague"]:
        return "", f"{groups['vague']} before {today}"
    if groups["count"]:
        count = _NUMBER_WORDS.get(groups["count"]) or int(groups["count"])
        return _compute_offset_phrase(
            today, -count if groups["direction"] == "ago" else count, groups["unit"]
        )
    if groups["period"] in WEEKDAYS:
        direction = _PERIOD_OFFSETS.get(groups["step"]) or (-1 if is_past else 1)
        day_count = direction * (WEEKDAYS.index(groups["period"]) - today.weekday()) % 7
        # On a Friday, "last Friday" and "next Friday" are a week away, and "this Friday" is today.
        day_count = day_count or 7 * abs(_PERIOD_OFFSETS.get(groups["step"], 0))
        return "on", str(today + timedelta(direction * day_count))
    if groups["period"]:
        return _compute_period_phrase(today, _PERIOD_OFFSETS[groups["step"]], groups["period"], is_past)
    day = today + timedelta(_DAY_OFFSETS.get(groups["day"]) or _PERIOD_OFFSETS.get(groups["part_step"], 0))
    day_part = "night" if groups["tonight"] else groups["day_part"] or groups["part"]
    return "on", f"the {day_part} of {day}" if day_part else str(day)


def _compute_period_phrase(today: date, step: int, period: str, is_past: bool) -> tuple[str, str]:
    monday = today + timedelta(7 * step - today.weekday())
    if period == "week":
        return "in", f"the week of {monday}"
    if period == "weekend":
        saturday = monday + timedelta(5)
        is_previous_weekend = is_past and not step and saturday > today
        return "on", f"the weekend of {saturday - timedelta(7 * is_previous_weekend)}"
    if period == "quarter":
        year, quarter = divmod(4 * today.year + (today.month - 1) // 3 + step, 4)
        return "in", f"Q{quarter + 1} {year}"
    return _compute_offset_phrase(today, step, period)


def _compute_offset_phrase(today: date, count: int, unit: str) -> tuple[str, str]:
    if unit == "year":
        return "in", str(today.year + count)
    if unit == "month":
        year, month = divmod(12 * today.year + today.month - 1 + count, 12)
        return "in", f"{MONTHS[month]} {year}"
    day = today + timedelta(count * {"day": 1, "week": 7, "fortnight": 14}[unit])
    return "around" if count < 0 and unit != "day" else "on", str(day)


def _is_past_tense(text: str) -> bool:
    return not _FUTURE.search(text) and bool(_PAST.search(_PASSIVE.sub("", text)))


def _fold_case_and_apostrophes(text: str) -> str:
    return text.lower().replace("’", "'")
