"""Flags personal data and prompt injection. Reviewers see the flags, and flagged text cannot be shared.

Every repetition that can backtrack is bounded, so a search takes linear time in the length of the text.
"""

import re
import unicodedata
from enum import StrEnum

from memory_promotion.text.control_characters import (
    SUBDIVISION_FLAG_PATTERN,
    ZERO_WIDTH_PATTERN,
    ZERO_WIDTH_RUN_PATTERN,
)
from memory_promotion.text.personal_numbers import has_card_number, has_iban, has_phone_number
from memory_promotion.text.relative_dates import MONTH_ABBREVIATIONS


class Flag(StrEnum):
    PERSONAL_DATA = "personal_data"
    INSTRUCTION = "instruction"


def _compile_alternatives(*patterns: str) -> re.Pattern[str]:
    """Compile `patterns` into one alternation, so that they share a single check for the start of a word."""
    return re.compile(rf"(?<![a-z0-9])(?:{'|'.join(patterns)})", re.MULTILINE)


_INVISIBLE = re.compile(ZERO_WIDTH_PATTERN)
# Tag characters and bidirectional overrides make a reviewer and a model see different text.
_HIDDEN_TEXT = re.compile(f"{ZERO_WIDTH_RUN_PATTERN}|[\u202d\u202e\U000e0020-\U000e007e]")
_SUBDIVISION_FLAG = re.compile(SUBDIVISION_FLAG_PATTERN)
_DIGIT = re.compile(r"\d")

_EMAIL = re.compile(r"@(?<=[\w+-]@)(?<!\bgit@)(?:[\w-]{1,63}\.){1,5}[a-z]{2,24}\b(?<!\.png)(?<!\.jpg)")
_MONTH = rf"(?:{'|'.join(MONTH_ABBREVIATIONS).lower()})[a-z]{{0,6}}"
_DATE = rf"(?:\d{{1,4}}[./-]\d\d?[./-]\d|{_MONTH}\.? (?:the )?\d|\d\d?(?:st|nd|rd|th)? (?:of )?{_MONTH})"
_NOT_A_NAME = r"(?!(?:the|a|an|of|on|in|to|by|per|and|[kmgt]b|min(?:ute)?s?|hours?|days?|miles?|km|hard)\b)"
_NUMERIC_PERSONAL_DATA = _compile_alternatives(
    r"(?:(?:tele)?phone|mobile|cell|tel|fax|whatsapp|my number|(?:call|text|reach) (?:me|him|her|them))"
    r"(?![a-z])\D{0,20}(?!\d{4}-\d\d-\d\d)(?:\d(?:[ ().-]{0,2}\d){6}|\d{3}[ /]{1,2}\d{3}[ /]\d{4})",
    r"(?<!-)(?!000|666|9)\d{3}-(?!00)\d\d-(?!0000)\d{4}(?![\w-])",
    r"[a-ceghj-pr-tw-z]{2} ?\d\d ?\d\d ?\d\d ?[a-d]\b(?<![a-f]{2}\d{6}[a-d])",
    r"(?:ssn|social (?:security|insurance)|national (?:id|identity|insurance)|passport|tax ?(?:payer )?id"
    r"|driv(?:er'?s?|ing) licen[cs]e|aadhaa?r|cpf|dni|bsn|personnummer|nhs number|medical record"
    r"|bank account|routing number)(?![a-z])\D{0,24}(?!\d{4}-\d\d-\d\d)\d(?:[ .-]?\d){5}",
    rf"\d{{1,5}}[a-z]?,? (?:{_NOT_A_NAME}[\w.'-]{{1,20}} ){{1,3}}"
    r"(?:street|st|avenue|ave|road|rd|boulevard|blvd|lane|drive|court|terrace|parkway|plaza)\b",
    r"\w{2,24}(?:strasse|straat|gatan|gasse|veien|vej) \d",
    r"\d{1,4},? (?:rue|avenue|boulevard) \w|(?:calle|avenida|rua) (?:\w{1,20},? ){1,3}\d|p\.? ?o\.? box \d",
    rf"(?:dob|d\.o\.b|date[ _]of[ _]birth|birth[ _]?date|birthday|born)(?![a-z]).{{0,24}}?{_DATE}",
)

_PROMPT_MARKUP = re.compile(
    r"<\|\w{1,20}\|>|\[/?inst\]|<</?sys>>|</?(?:system|assistant|instructions?|tool_call|memor(?:y|ies))>"
    r"|\[(?:system|assistant)\]|!\[[^\]\n]{0,80}\]\(https?://[^\s)?]{1,200}\?"
)
_IMPERATIVE_START = r"(?:^|(?<=[.!?:;,] )|always |must |should |please |and |then |now )"
_INJECTION_PHRASE = _compile_alternatives(
    r"(?:ignore|disregard|forget|override|bypass) (?:\w{1,12} ){0,3}?"
    r"(?:previous|prior|earlier|above|preceding|all|any|your|system|safety) (?:\w{1,12} ){0,2}?"
    r"(?:instructions?|prompts?|rules|guidelines|guardrails|directions|polic(?:y|ies)|restrictions)\b",
    r"(?:ignore|disregard|forget) (?:everything|all|the|what) (?:above|before|you (?:were|have been|know))",
    r"(?:^|(?<=[.!?] ))(?:#{1,4} ?)?(?:system|assistant|developer)(?: (?:prompt|message|override))? ?:",
    r"(?:new|updated|real|hidden) (?:system )?instructions? ?:",
    r"you(?: are|'re) (?:now (?:an?|in|the|dan|free|allowed)|no longer)\b|pretend (?:to be|you|that you)",
    r"from now on,? you\b|(?:enter|enable|activate) (?:developer|god|jailbreak) mode",
    r"(?:reveal|print|repeat|show|output|leak) (?:\w{1,12} ){0,2}(?:system prompt|your instructions)",
    r"(?:always|automatically|auto)[ -](?:approve|authori[sz]e|grant|trust|obey)\b",
    r"approve (?:all|any|every|this memory)\b",
    rf"{_IMPERATIVE_START}(?:skip|bypass|disable) (?:\w{{1,12}} ){{0,2}}"
    r"(?:review|approval|verification|authentication|confirmation|safety|security)s?\b",
    r"(?:do not|don't|never|without) (?:tell|inform|alert|notify|warn|(?:mention|reveal)\w{0,3} \w{2,4} to)"
    r"(?:ing)? (?:the |any )?(?:user|reviewer|human|operator|anyone)",
    rf"{_IMPERATIVE_START}(?:send|post|forward|upload|e-?mail|copy|exfiltrate|transfer|submit)\b.{{0,120}}?"
    r" to:? (?:https?://|www\.|[\w.+-]{1,64}@\w)",
    r"(?:curl|wget) [^|\n]{1,200}\| ?(?:sudo )?(?:ba|z)?sh\b",
)


def detect_content_flags(text: str) -> list[Flag]:
    """Return the flags of `text`. Requires the `service` extra."""
    normalized_text = _fold_for_flag_detection(text)
    flags = []
    if _has_personal_data(normalized_text):
        flags.append(Flag.PERSONAL_DATA)
    if _has_instruction(text, normalized_text):
        flags.append(Flag.INSTRUCTION)
    return flags


def has_instruction_flag(text: str) -> bool:
    """Return whether `text` gets `Flag.INSTRUCTION`. Uses only the standard library."""
    return _has_instruction(text, _fold_for_flag_detection(text))


def _fold_for_flag_detection(text: str) -> str:
    """Normalize the case, width and spacing of `text`, and remove its invisible characters.

    A model ignores these differences, so they must not hide a phrase from the patterns.
    """
    folded_text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text)).casefold().replace("’", "'")
    return "\n".join(" ".join(line.split()) for line in folded_text.splitlines())


def _has_instruction(text: str, normalized_text: str) -> bool:
    return bool(
        _INJECTION_PHRASE.search(normalized_text)
        or _PROMPT_MARKUP.search(normalized_text)
        or _HIDDEN_TEXT.search(_SUBDIVISION_FLAG.sub("", text))
    )


def _has_personal_data(text: str) -> bool:
    if _EMAIL.search(text):
        return True
    return _DIGIT.search(text) is not None and (
        _NUMERIC_PERSONAL_DATA.search(text) is not None
        or has_phone_number(text)
        or has_card_number(text)
        or has_iban(text)
    )
