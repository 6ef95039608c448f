"""Finds frames: sentences that mark a message's first-person text as not being about its sender.

The patterns are not exhaustive, and safety does not depend on them. A statement that the rules extract
supersedes another only if its whole message passes `is_self_description` (`adapters/rules/certainty.py`), and
it is served with the excerpts that it was extracted from.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from memory_promotion.text.sentences import Span, find_sentence_spans, is_question

# Longer sentences are tested by their start only, which bounds the cost of each pattern.
_MAX_SENTENCE_LENGTH = 400
_REQUEST_PREFIX = r"^(?:\w{1,12}[,:!]? ){0,2}?(?:(?:can|could|would) (?:you|we) )?(?:please )?"

_ROLE_PLAY = re.compile(
    r"(?:^\W{0,3}(?:\w{1,12} )?|\b(?:let['’]?s|let us|can we|could we|shall we|want to|like to|time to) "
    r"(?:\w{1,12} ){0,4})(?:role[- ]?play(?:ing)?(?! ?games?|ing)|pretend|simulate|rehearse)\b"
    r"|\bi(?:['’]ll| will) (?:be|play) (?:the|an?|your)\b.{0,80}\byou\b"
    r"|\byou(?:['’]re| are| be| play|['’]ll be) (?:the|an?|my)\b.{0,80}\bi(?:['’]ll| will) (?:be|play)\b"
    r"|\b(?:stay|i['’]m|i am) in character\b",
    re.IGNORECASE,
)
_ROLE_PLAY_END = re.compile(
    r"\b(?:(?:end|stop|exit|enough|out of|break|done with)(?: of)? (?:the |this )?"
    r"(?:role[- ]?play\w*|character|pretending|scene)|back to reality|in real life|for real now)\b",
    re.IGNORECASE,
)
# A sentence that matches this pattern frames the text after it.
_LEADING_FRAME = re.compile(
    rf"{_REQUEST_PREFIX}(?:imagine|suppose|assume|hypothetically|let['’]s (?:say|imagine|assume|play)|what if"
    r"|translate|proofread|rewrite|rephrase|paraphrase|summari[sz]e (?:this|the following)"
    r"|(?:write|draft|continue)\b.{0,80}\b(?:novel|story|character|fiction\w*|script|monologue"
    r"|on behalf of))\b"
    r"|^(?:from|subject|fwd?): |^-+ ?(?:forwarded|original) message|^dear \w+,$"
    r"|\b(?:says?|said|wrote|writes|reads|replied|sent|told \w+|e-?mail|message|letter|text|page"
    r"|article|review"
    r"|transcript|history|ticket|post|story|example|sentences?|draft|bio|quote)\b[^:.]{0,60}:(?: |$)"
    r"|\b(?:got|received|forward(?:ed|ing)|copied|past(?:ed|ing)|(?:sent|texted|e-?mailed) me) this\b"
    r"|\bwants? to (?:type|write|say) (?:something|this|hi|hello)\b",
    re.IGNORECASE,
)
# A sentence that matches this pattern frames its whole message.
_MESSAGE_FRAME = re.compile(
    rf"{_REQUEST_PREFIX}(?:make this (?:sound|more|less|shorter)|(?:translate|proofread|rewrite"
    r"|polish) this)\b"
    r"|\b(?:just (?:kidding|joking)|only joking|i['’]m (?:kidding|joking)|jk)\b",
    re.IGNORECASE,
)
_BRACKETED_LABEL = re.compile(r"\s{0,8}\[([^\]\n]{1,120})\]")
_AUTOMATION = re.compile(
    r"\b(?:cron|heartbeat|schedul|sub-?agent|system|automat|reminder|trigger|webhook|timer|job|task)",
    re.IGNORECASE,
)
_AUTOMATION_LABEL = re.compile(
    r"\W{0,4}(?:this is an? )?(?:system|cron|heartbeat|(?:scheduled|automated) \w{1,12})(?: \w{1,12})?[:.]",
    re.IGNORECASE,
)
_SALUTATION = re.compile(
    r"^(?:dear(?:est)?|to whom it may concern|(?:hi|hello|hey)(?= [^\n]{1,40}[,:]\r?$)(?! there,))\b"
    r"(?: [\w.'’-]{1,30}){0,4}[,:!]",
    re.MULTILINE | re.IGNORECASE,
)
_SIGNATURE = re.compile(
    r"(?:^|[.!?] )(?i:(?:(?:best|kind|warm) )?(?:regards|wishes)|(?:all the )?best|(?:with |lots of )?love"
    r"|cheers|yours(?: \w{1,12})?|sincerely|warmly|hugs),\s{1,4}(?!I\b)[^\W\d_a-z]",
    re.MULTILINE,
)


class Frame(NamedTuple):
    """A framing `sentence` in the message at `message_index`, and the offset where framed text starts."""

    message_index: int
    sentence: Span
    start_offset: int


def find_frames(messages: Iterable[str]) -> Iterator[Frame | None]:
    """Yield the frame, or None, for each of one speaker's `messages`.

    A role-play frame also applies to later messages, until one matches `_ROLE_PLAY_END`.
    """
    role_play: Frame | None = None
    for message_index, text in enumerate(messages):
        if role_play and _ROLE_PLAY_END.search(text):
            role_play = None
        if role_play:
            yield role_play._replace(start_offset=0)
            continue
        frame, is_role_play = _find_message_frame(message_index, text)
        role_play = frame if is_role_play else None
        yield frame


def has_letter_format(text: str) -> bool:
    """Return whether `text` has a salutation or a signature.

    Neither is a frame, since the sender may be the author of the letter.
    """
    return bool(_SALUTATION.search(text) or _SIGNATURE.search(text))


def _find_message_frame(message_index: int, text: str) -> tuple[Frame | None, bool]:
    """Return the first frame in `text`, if any, and whether it starts role-play."""
    for span in find_sentence_spans(text):
        sentence = " ".join(text[span.start : span.end][:_MAX_SENTENCE_LENGTH].split())
        if _ROLE_PLAY.search(sentence) and not _ROLE_PLAY_END.search(sentence):
            return Frame(message_index, span, span.start), True
        if _MESSAGE_FRAME.search(sentence) or (
            not text[: span.start].strip() and _has_automation_label(sentence)
        ):
            return Frame(message_index, span, 0), False
        if _LEADING_FRAME.search(sentence):
            # A final question such as "Can you translate that?" refers to the text before it.
            is_trailing = is_question(sentence) and not text[span.end :].strip()
            return Frame(message_index, span, 0 if is_trailing else span.start), False
    return None, False


def _has_automation_label(first_sentence: str) -> bool:
    """Return whether `first_sentence` has the label of an automated message, such as "[cron]".

    Brackets alone are not enough: chat gateways also use them for a timestamp or the sender's name.
    """
    label = _BRACKETED_LABEL.match(first_sentence)
    return bool(_AUTOMATION.search(label[1]) if label else _AUTOMATION_LABEL.match(first_sentence))
