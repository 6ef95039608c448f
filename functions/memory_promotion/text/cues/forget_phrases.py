"""Recognises English requests to forget something, or not to store it."""

import re
from enum import Enum, auto
from typing import NamedTuple

_MAX_SENTENCE_LENGTH = 600


class ForgetTarget(Enum):
    TOPIC = auto()
    # The rest of the message or, if it has no other text, the user's previous message.
    ADJACENT_TEXT = auto()
    NEXT_MESSAGE = auto()
    CONVERSATION = auto()
    EVERYTHING = auto()


class ForgetPhrase(NamedTuple):
    target: ForgetTarget
    topic: str = ""
    # The part of the sentence before the request.
    preceding_text: str = ""
    # Whether the request covers only earlier text, as "that" does. "This" may also cover what follows.
    is_backward_reference: bool = False
    # The phrase is a request only if it is the whole message: "Forget about Paris" followed by other text
    # just changes the subject.
    is_standalone_only: bool = False


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


# A chat gateway's prefix, and words that only open a sentence.
_OPENING = _compile_pattern(
    r"(?:(?:\[[^\]]{0,80}\]|<?@\w{1,40}>?|hey|hi|oh|ok|okay|actually|also|and|but|so|now|wait|sorry|btw|well"
    r"|by the way|on second thoughts?|one more thing|\()[,:!]? ?){0,5}"
)
_ADDRESS = (
    r"(?:(?:can|could|would|will) you |you (?:can|should|must) "
    r"|i(?:'d| would)? (?:want|need|like|prefer|rather) (?:that |if )?you (?:to )?|please,? |pls |kindly )"
)
_NEGATION = r"(?:don'?t|do not|never|no need to|i do(?:n't| not) want you to|(?<=you )(?:not|didn't))(?: to)?"
_REQUEST = _compile_pattern(
    rf"\b(?P<address>{_ADDRESS})?(?:(?:please|just|also|now),? ){{0,3}}(?:(?P<forget>forget|stop remembering)"
    rf"|{_NEGATION} (?:store|save|(?P<remember>remember)|record|retain|memori[sz]e|keep(?= that i))"
    r"|(?P<delete>delete|erase|remove|wipe|clear|drop|don't keep|do not keep))\b ?(?P<object>.*)"
)
# "I smoke, but don't store that": a statement about the user, and then a request about it.
_STATEMENT_BEFORE_REQUEST = _compile_pattern(r".*\b(?:i|my|we|our)\b.*(?:[,;(—–-]|\bbut|\bso|\band) ?")
_PASSIVE_REQUEST = _compile_pattern(
    r"\bi do(?:n't| not) want (?P<object>.{1,200}?) (?:to be |being )?(?:stored|saved|remembered|recorded)\b"
)
_PRIOR_TEXT = (
    r"(?:what|everything|anything|all|whatever|the (?:stuff|things?|part|bit))(?: that)? "
    r"(?:(?:i|we)(?:'ve| have)? (?:just |ever )?(?:said|told you|mentioned|shared|discussed)"
    r"|you(?:'ve| have)? (?:know|remember|stored|learned|learnt|have(?= on\b| about\b)))(?: earlier"
    r"| before| so far)?"
)
_YOUR_MEMORY = r"your (?:long-term )?(?:memory|memories|notes|records)"
# A request with "delete" or a synonym must also match this pattern, which excludes "delete my booking".
_MEMORY_REFERENCE = _compile_pattern(rf"{_PRIOR_TEXT}|\b{_YOUR_MEMORY}\b|\bmemories\b|\bthe fact that\b")
_MEMORY_SUFFIX = _compile_pattern(rf" ?\b(?:from|in|to) (?:{_YOUR_MEMORY}|memory)\b.*")
_OBJECT_END = _compile_pattern(
    r"[,;!?)—–]|\.(?: |$)| - | (?:please|because|thanks|anymore|any more|anywhere)\b"
)
# "Forget my earlier request" abandons a task, and "don't save my changes" concerns a file.
_TASK_OBJECT = _compile_pattern(
    r"\b(?:instructions?|request|question|prompt|idea|order|changes|files?|for now)$"
)
_STORAGE_LOCATION = _compile_pattern(r"(?:my|our|this|that) .{0,40}?\b(?:in|into|on|to|as|under)\b")
_OBJECT_TARGETS = {
    _compile_pattern(rf"(?:{_PRIOR_TEXT} |everything |all )(?:about|of|on) me"): ForgetTarget.EVERYTHING,
    _compile_pattern(
        rf"(?:all )?(?:of )?(?:my memories|{_YOUR_MEMORY}(?: of me| about me)?)"
    ): ForgetTarget.EVERYTHING,
    _compile_pattern(r"(?:(?:all|any) of )?(?:this|our) (?:whole |entire )?(?:chat|conversation|session)"): (
        ForgetTarget.CONVERSATION
    ),
    _compile_pattern(r"what i(?:'m| am) (?:about|going) to \w+(?: you)?|(?:the|my) next \w+|the following"): (
        ForgetTarget.NEXT_MESSAGE
    ),
    _compile_pattern(
        rf"(?:any of |all of |all )?(?:this|that)(?: one| part| info\w*| detail| last \w+)?|{_PRIOR_TEXT}"
        r"|(?:that )?i (?:ever |just )?(?:said|mentioned|told you) (?:that|this|it|anything)|my last message"
    ): ForgetTarget.ADJACENT_TEXT,
    _compile_pattern(
        rf"(?:{_PRIOR_TEXT}|everything|anything|the (?:stuff|part|bit)"
        r"|(?:(?:any|all|the|your|all your) )?(?:memor|info|detail|note)\w*)"
        r" (?:about|on|regarding|of) (?P<topic>.+)"
    ): ForgetTarget.TOPIC,
    _compile_pattern(r"(?:the fact )?that (?P<topic>\S+ .+)"): ForgetTarget.TOPIC,
}
_PERSONAL_TOPIC = _compile_pattern(r"(?:about )?(?P<topic>(?:my|our|i|i'm|where i|who i|how \w+ i)\b.+)")
_ANY_TOPIC = _compile_pattern(r"(?:about )?(?P<topic>(?!(?:about )?(?:it|me|that|this)$).+)")
# Rejects most sentences much faster than the patterns above.
_VERB_PREFILTER = _compile_pattern(
    r"forget|stor|sav|rememb|record|retain|memor|delete|erase|remove|wipe|clear|drop|keep"
)


def parse_forget_phrase(sentence: str) -> ForgetPhrase | None:
    if len(sentence) > _MAX_SENTENCE_LENGTH or not _VERB_PREFILTER.search(sentence):
        return None
    text = " ".join(sentence.replace("’", "'").split())
    requests = (pattern.search(text) for pattern in (_REQUEST, _PASSIVE_REQUEST))
    return next(filter(None, (_parse_request(text, request) for request in requests if request)), None)


def _parse_request(text: str, request: re.Match[str]) -> ForgetPhrase | None:
    groups = request.groupdict()
    is_forget = bool(groups.get("forget"))
    is_addressed = (
        bool(groups.get("address")) or request.re is _PASSIVE_REQUEST or text.rstrip(".!").endswith("please")
    )
    preceding_text = text[: request.start()]
    is_sentence_start = _OPENING.fullmatch(preceding_text) is not None
    has_memory_reference = _MEMORY_REFERENCE.search(request["object"]) is not None
    if groups.get("delete") and not has_memory_reference:
        return None
    phrase = _parse_object(request["object"], is_forget, has_memory_reference, is_addressed)
    if not phrase:
        return None
    is_adjacent = phrase.target is ForgetTarget.ADJACENT_TEXT
    # "Sorry, don't remember that" is a statement with its "I" omitted, not a request.
    if groups.get("remember") and is_adjacent and preceding_text and is_sentence_start and not is_addressed:
        return None
    if is_sentence_start:
        return phrase
    # An imperative inside a sentence is usually part of a task or a story: "Write a job to delete my
    # memories."
    follows_statement = is_adjacent and not is_forget and _STATEMENT_BEFORE_REQUEST.fullmatch(preceding_text)
    if (is_addressed and phrase.target is not ForgetTarget.EVERYTHING) or follows_statement:
        return phrase._replace(preceding_text=preceding_text)
    return None


def _parse_object(
    text: str, is_forget: bool, has_memory_reference: bool, is_addressed: bool
) -> ForgetPhrase | None:
    """Parse `text`, the part of the sentence after the request's verb, into the target to forget."""
    head, colon, quoted_text = text.partition(":")
    if colon and head.lower() in ("this", "that", "the following") and quoted_text.strip():
        return ForgetPhrase(ForgetTarget.TOPIC, quoted_text.strip())
    direct_object, *remainder = _OBJECT_END.split(_MEMORY_SUFFIX.sub("", text), maxsplit=1)
    direct_object = direct_object.strip(" :")
    # "Forget that, let's go to Rome" only changes the subject.
    has_following_text = len("".join(remainder).split()) > 2
    if direct_object.lower() == "it" and not is_forget:
        direct_object = "that"
    if (is_forget and direct_object.lower() == "that" and has_following_text) or _TASK_OBJECT.search(
        direct_object
    ):
        return None
    if is_forget and direct_object.lower() == "everything" and not has_following_text:
        return ForgetPhrase(ForgetTarget.CONVERSATION, is_standalone_only=True)
    for pattern, target in _OBJECT_TARGETS.items():
        if match := pattern.fullmatch(direct_object):
            if target is ForgetTarget.EVERYTHING and has_following_text and not is_addressed:
                return None
            topic = match.groupdict().get("topic", "")
            return ForgetPhrase(target, topic, is_backward_reference="this" not in direct_object.lower())
    if not (is_forget or has_memory_reference) and _STORAGE_LOCATION.match(direct_object):
        return None
    if match := _PERSONAL_TOPIC.fullmatch(direct_object):
        return ForgetPhrase(ForgetTarget.TOPIC, match["topic"])
    match = _ANY_TOPIC.fullmatch(direct_object)
    if match and (has_memory_reference or (is_forget and is_addressed and not has_following_text)):
        return ForgetPhrase(ForgetTarget.TOPIC, match["topic"])
    if match and is_forget and direct_object.lower().startswith("about ") and not has_following_text:
        return ForgetPhrase(ForgetTarget.TOPIC, match["topic"], is_standalone_only=True)
    return None
