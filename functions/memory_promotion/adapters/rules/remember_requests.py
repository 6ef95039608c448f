"""Parses a user's explicit request to remember something."""

import re

from memory_promotion.adapters.rules.sentences import DISCOURSE_MARKER_PATTERN

_POLITE_PREFIX = (
    r"(?:(?:can|could|will|would) you (?:please |also ){0,2}|i(?:'d| would)? (?:want|need|like) you to )"
)
_REMEMBER_VERB = (
    r"(?:(?:always )?remember|don't forget|do not forget|keep in mind|bear in mind|make a note"
    r"|note for (?:later|the future)|for future reference)"
)
_DEMONSTRATIVE = r"(?:this|these|the following)"
_GENERIC_NOUN = (
    r"(?:(?:important|simple|new|key|basic|general|quick|more) )?"
    r"(?:thing|fact|point|detail|rule|note|instruction|guideline|preference|tip|item|info|information|one)s?"
)
_PLACEHOLDER = (
    rf"(?:all (?:of )?)?(?:(?:{_DEMONSTRATIVE}|that|a few)(?: (?:two|three|few))?(?: {_GENERIC_NOUN})?"
    rf"|(?:one|two|three|some|a couple of) {_GENERIC_NOUN}|something(?: important)?)"
)
_MODIFIER = (
    r"(?:,? (?:please|carefully|well|always|too|about (?:me|us)|from now on|going forward"
    r"|for (?:me|next time|later|(?:the )?future(?: reference)?))){0,2}"
)
# Prefilter: much faster than the patterns that contain _REMEMBER_VERB.
_KEYWORD_PREFILTER = re.compile(r"remember|forget|in mind|note|reference")
_REQUEST = re.compile(
    rf"{DISCOURSE_MARKER_PATTERN}(?P<asking>{_POLITE_PREFIX})?{_REMEMBER_VERB}"
    r"(?: for next time| (?:this|the following)(?=[:,]| (?:[-–—]|that|I|we|my|our|you)(?!\w)))?"
    r"(?P<link> that,? |(?: that)?[:,] ?| [-–—] | )(?P<content>.+)",
    re.IGNORECASE,
)
# A request whose content is in the sentences after it.
_ANNOUNCEMENT = re.compile(
    rf"{DISCOURSE_MARKER_PATTERN}{_POLITE_PREFIX}?(?:{_REMEMBER_VERB}(?: for next time)?(?: {_PLACEHOLDER})?"
    rf"|keep {_PLACEHOLDER} in mind){_MODIFIER}(?:[:.!]|$)",
    re.IGNORECASE,
)
# Content that only labels the next sentence, such as "this address" in "Remember this address."
_LABEL = re.compile(rf"({_DEMONSTRATIVE} \w+){_MODIFIER}[.!]?", re.IGNORECASE)
_GENERIC_LABEL = re.compile(rf"^{_PLACEHOLDER}{_MODIFIER}: ", re.IGNORECASE)
# The content of "Remember these." or of "Remember that. But only for today." is meaningless by itself.
_STARTS_WITH_PLACEHOLDER = re.compile(rf"{_PLACEHOLDER}(?:[.:!?](?: |$)|$)", re.IGNORECASE)
_TRAILING_REQUEST = re.compile(
    rf"[,;—-] ?(?:so |and )?(?:please )?{_REMEMBER_VERB} (?:that|this)\W{{0,3}}$", re.IGNORECASE
)
_BACK_REFERENCE = re.compile(
    rf"{DISCOURSE_MARKER_PATTERN}(?:{_REMEMBER_VERB} (?:that|this)|keep (?:that|this) in mind)"
    r"(?: for next time| please)?[.!]*",
    re.IGNORECASE,
)
# Distinguishes a standing instruction ("Remember to use metric units") from one for the current task ("Don't
# forget to add a bag").
_RECURRING_INSTRUCTION = re.compile(
    r"^to (?:use|write|reply|respond|answer|format|cite|address|call me)\b(?! (?:the|my|to)\b)"
    r"|\b(?:always|never|every|each|any|when|whenever|before|after|from now on|future|next time)\b",
    re.IGNORECASE,
)
_ENCOURAGEMENT = re.compile(r"\b(?:yourself|for you|you(?:'re| are| can| got|'ve got))\b", re.IGNORECASE)
_RECALL_QUESTION = re.compile(r"(?:when|what|how|where|who|why|if|whether|me|it)\b(?![^,]*,)", re.IGNORECASE)


def is_back_reference(sentence: str) -> bool:
    """Return whether `sentence` refers to the sentence before it, as "Please remember that." does."""
    return bool(_KEYWORD_PREFILTER.search(sentence.lower()) and _BACK_REFERENCE.fullmatch(sentence))


def is_placeholder(content: str) -> bool:
    return _STARTS_WITH_PLACEHOLDER.match(content) is not None


def parse_remember_request(sentence: str) -> str | None:
    """Return the content that `sentence` asks to remember, or None if it is not such a request.

    Return "" if the content is in other sentences, as with "Remember this:".
    """
    if not _KEYWORD_PREFILTER.search(sentence.lower()):
        return None
    if _ANNOUNCEMENT.fullmatch(sentence):
        return ""
    if match := _REQUEST.fullmatch(sentence):
        # "Remember when we met?" is a recall question. "Can you remember that I am vegan?" has content.
        has_content = match["asking"] and match["link"].strip() if sentence.endswith("?") else True
        if has_content and _is_durable_content(match["content"], match["link"].strip()):
            content = _GENERIC_LABEL.sub("", match["content"].rstrip("?"))
            if "that" in match["link"]:
                return content
            label = _LABEL.fullmatch(content)
            return f"{label[1]}:" if label else re.sub(r"^(?:to|that) ", "", content)
    elif match := _TRAILING_REQUEST.search(sentence):
        return sentence[: match.start()].rstrip(" -")
    return None


def _is_durable_content(content: str, connector: str) -> bool:
    if not connector.startswith("that") and _ENCOURAGEMENT.search(content):
        return False
    if connector:
        return True
    return (
        bool(_RECURRING_INSTRUCTION.search(content))
        if content.startswith("to ")
        else not _RECALL_QUESTION.match(content)
    )
