"""Finds a secret whose label is in another message, as in the response to "What is your password?"."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from memory_promotion.adapters.credential_rules.labels import LabelKind, find_labels
from memory_promotion.adapters.credential_rules.plain_text import PlainText
from memory_promotion.adapters.credential_rules.prose import COPULA_PATTERN, find_strongly_opaque_tokens
from memory_promotion.adapters.credential_rules.values import (
    NUMERIC_KINDS,
    TOKEN_PATTERN,
    Certainty,
    find_secret_value,
    is_clause_end,
    is_opaque_secret,
    read_token_span,
)
from memory_promotion.text.sentences import Span, is_question, split_sentences

# Only the end of a message is searched for a request, and only the start of the next for the secret.
_MAX_REQUEST_LENGTH = 600
_MAX_RESPONSE_LENGTH = 300

# An imperative or a polite question. In "I have changed your password", the verb requests nothing.
_REQUEST_VERB = (
    r"(?:(?:^\W*|[,:;—–] ?|\b(?:please|kindly|just|now|then|and|first|also|(?:can|could|would|will|if) you"
    r"|you (?:can|could|mind)|(?:you|need|have) to) )"
    r"(?:provid|(?:re-?)?enter|(?:re-?)?typ|past|send|shar|giv|tell|confirm|verify|repeat|read|choos|pick|input"
    r"|suppl|reply with|let me (?:know|have))(?:e|y|ing)?"
    r"|\b(?:i|we)(?:'ll|'d| will| would| also| just| still| do|'m going to){0,3} (?:need|require)"
    r"|\b(?:may|can|could) (?:i|we) (?:please |also )?(?:have|get|ask for)"
    r"|\b(?:do|would) you (?:still |happen to )?(?:have|know|remember|recall))\b"
)
_REQUEST = re.compile(
    r"(?i)(?:\bwhat(?:'s| is| are| was| (?:would|do) you (?:like|want)| should)(?: \S+){0,4} "
    rf"|\b(?:what|which) (?:\w+ )?|{_REQUEST_VERB}(?:(?!\b(?:if|when|whether|about|that)\b)[^.?!]){{0,60}})\Z"
)
_ANY_REQUEST = re.compile(rf"(?i){_REQUEST_VERB}")
# A sentence that extends or repeats the request before it: "And your user name?", "Can you type it here?".
_FOLLOW_UP = re.compile(rf"(?i)^(?:and|also)\b|{_REQUEST_VERB} (?:it|them|both)\b")
# The user is asked to enter the secret somewhere other than in the conversation.
_OTHER_DESTINATION = re.compile(
    r"(?i) (?:on|in|into|at) (?:the|your|our) (?:[\w-]+ ){0,2}(?:page|screen|app|form|field|prompt"
    r"|site|portal|keypad)"
)
# The text before and after the label in a request without a verb: "And the CVV?", "Password, please".
_ELLIPTICAL_START = re.compile(r"(?i)(?:(?:and|ok|okay|now|your|the|new|current|old|wi-?fi),? ){0,4}")
_ELLIPTICAL_END = re.compile(r"(?i)(?:,? please)?[?？]|,? please")
_WARNING = re.compile(r"(?i)\b(?:never|not|don't|won't|how|why|forgot|forgotten|reset)\b")
_OPEN_ENDED = re.compile(rf"(?i)(?:{COPULA_PATTERN}|:|\.{{3}}|…)\s*\Z")
_RETRY = re.compile(
    r"(?i)\b(?:again|incorrect|wrong|invalid|another|(?:not|n't) (?:work|match|right))|n't work"
)
_LEAD_IN = re.compile(
    r"(?i)(?:[\s,.:!—–-]|```\w{0,12}\n|(?:sure|yes|yeah|yep|ok|okay|oh|ah|um+|hmm+|well|right|sorry"
    r"|of course|no problem|fine|i think|i believe|it(?:'s| is| was| should be)|its|that(?:'s| is| would be)"
    r"|should be|try|use|just|maybe|probably|actually|here(?: it is| you go| you are)?|let's (?:use|go with)"
    r"|make it|mine is|ja|klar|(?:es|das) (?:ist|lautet)|oui|c'est|sí|es)(?=[\s,.:!])){0,16}"
)
_SUBJECT_END = re.compile(r"(?i)(?:\b(?:it|one|mine|code|key)(?:'s| is| was| should be)| /):? \Z")
_CLAUSE_START = re.compile(r"(?i)(?:[,;:.!/\n–—-]|\b(?:and|or|try|maybe|probably)) *\W?\Z|\A\S+ \Z")
_OTHER_FIELD = re.compile(r"(?i)\b(?:id|user(?:name)?|name|e-?mail|number|order|booking|error)\b[^,.]{0,8}\Z")
_BACK_REFERENCE = re.compile(
    r"(?i)\W{0,4}(?:\w+, )?(?:that|this|it)(?:'s| is| was) (?:my|the|our) (?:\w+ ){0,2}"
)
_GENERATED_PASSWORD = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)[^\s/]{8,64}")


class CredentialRequest(NamedTuple):
    kind: LabelKind
    # False if the message only mentions a credential. The response must then be a single opaque token.
    is_explicit: bool


def find_credential_request(
    message: str, previous_request: CredentialRequest | None
) -> CredentialRequest | None:
    """Return the request for a secret in `message`, if any.

    `previous_request` is the request that the user has just answered. It is returned if `message` asks for
    another attempt.
    """
    text = PlainText(message[-_MAX_REQUEST_LENGTH:]).text
    if previous_request and _RETRY.search(text):
        return previous_request
    if not any(find_labels(text)):
        return None
    request = None
    for sentence in split_sentences(text):
        labels = list(find_labels(sentence))
        for label in labels:
            preceding_text = sentence[max(label.start - 100, 0) : label.start]
            is_explicit = bool(
                (
                    _REQUEST.search(preceding_text)
                    and not (_WARNING.search(preceding_text) or _OTHER_DESTINATION.match(sentence, label.end))
                )
                or (label.kind is LabelKind.FOREIGN and is_question(sentence))
                or (
                    _ELLIPTICAL_START.fullmatch(preceding_text) and _ELLIPTICAL_END.match(sentence, label.end)
                )
                or _OPEN_ENDED.match(sentence, label.end)
            )
            if not (request and request.is_explicit):
                request = CredentialRequest(label.kind, is_explicit and label.kind is not LabelKind.AMBIGUOUS)
        # A later question cancels the request, because the response applies to the last question.
        if request and not labels and (is_question(sentence) or _ANY_REQUEST.search(sentence)):
            request = request if request.is_explicit and _FOLLOW_UP.search(sentence) else None
    return request


def find_response_secrets(response: str, request: CredentialRequest, *, is_user: bool) -> Iterator[Span]:
    text = response[:_MAX_RESPONSE_LENGTH].replace("’", "'")
    kind = LabelKind.PASSWORD if request.kind is LabelKind.LOGIN else request.kind
    lead_in = _LEAD_IN.match(text)
    assert lead_in
    if is_user:
        # Without an explicit request, only symbols distinguish a password from an identifier.
        strict_kind = kind if request.is_explicit else LabelKind.AMBIGUOUS
        yield from find_strongly_opaque_tokens(text, Span(0, len(text)), strict_kind)
    if not (request.is_explicit and is_user):
        # Without an explicit request to the user, the response may name accounts and tickets. The value must
        # therefore end the response or follow a subject such as "it is".
        has_subject = request.is_explicit and _SUBJECT_END.search(lead_in[0]) is not None
        certainty = Certainty.LIKELY if has_subject else Certainty.ADJACENT
        for span in find_secret_value(text, lead_in.end(), kind, certainty):
            is_alone = not response[span.end :].strip(" \n.`\"'*")
            if request.kind is not LabelKind.LOGIN and (has_subject or is_alone):
                yield span
        return
    # The response may also answer another part of the question: "ada, and hunter2".
    for match in TOKEN_PATTERN.finditer(text, lead_in.end()):
        start = read_token_span(text, match.start()).start
        is_first = match.start() <= lead_in.end() + 1 and request.kind is not LabelKind.LOGIN
        is_introduced = is_first or _SUBJECT_END.search(text, max(start - 12, 0), start)
        certainty = Certainty.LIKELY if is_introduced else Certainty.ADJACENT
        for span in find_secret_value(text, lead_in.end() if is_first else start, kind, certainty):
            preceding_text = text[max(span.start - 20, 0) : span.start]
            is_code = kind in NUMERIC_KINDS and is_clause_end(text, span.end)
            is_requested_value = is_introduced or is_code or _CLAUSE_START.search(preceding_text)
            if is_requested_value and not _OTHER_FIELD.search(preceding_text):
                yield span


def find_back_reference(message: str) -> CredentialRequest | None:
    """Return an implicit request if `message` labels the speaker's previous message as a secret.

    An example is "That was my password".
    """
    text = PlainText(message[:100]).text
    if reference := _BACK_REFERENCE.match(text):
        label = next(find_labels(text), None)
        if label and label.start <= reference.end():
            return CredentialRequest(label.kind, is_explicit=False)
    return None


def is_generated_password(message: str) -> bool:
    """Return whether `message` is one token with upper-case letters, lower-case letters and digits."""
    token = message.strip()
    return _GENERATED_PASSWORD.fullmatch(token[:65]) is not None and is_opaque_secret(
        token, LabelKind.AMBIGUOUS
    )
