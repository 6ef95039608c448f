"""Finds a secret by its position relative to a label, in a sentence or on the lines that follow."""

import re
from collections.abc import Iterator

from memory_promotion.adapters.credential_rules.labels import Label, LabelKind
from memory_promotion.adapters.credential_rules.values import (
    NUMERIC_KINDS,
    PLACEHOLDER_PATTERN,
    TOKEN_PATTERN,
    Certainty,
    find_secret_value,
    has_password_symbols,
    is_clause_end,
    is_opaque,
    is_opaque_secret,
    is_password_word,
    is_strongly_opaque,
    read_token_span,
)
from memory_promotion.adapters.credential_rules.vocabulary import FUNCTION_WORDS, PHRASE_OPENERS
from memory_promotion.text.sentences import Span

_WINDOW_LENGTH = 160

# A phrase between a label and its connector: "for Jira and Confluence", "I use at work", "(admin)". It ends
# at a copula, or where another clause starts.
_QUALIFIER = (
    r"""[*_`'\])]{0,3}(?: \([^()\n]{1,40}\)|, (?:which|that|by|the one) [^,\n]{1,50},)?"""
    r"(?: (?:for|of|to|on|at|in|from|that|which|i|we|you|they|he|she|here|there|now|today|this|these|used?"
    r"|(?-i:[A-Z][a-z]+ [a-z]+)|currently|still|again|right|für|pour|para|per|voor|de|del|du|di|do)\b"
    r"(?: (?!(?:and (?:my|the|our|your|his|her|their|its?|i|we)|but|so|because|which|when|is|are|was)\b)"
    r"""(?:"[^"\n,:]{1,40}"|(?:st|dr|mr?s?)\.|(?:[^\s,;:!?"]|:(?=[\d/])){1,40}+(?<!\.))){0,12}?)??"""
)
COPULA_PATTERN = (
    r"(?:'s|, c'est| (?:is|are|was|were|(?:will|would|should|might|must|used to)(?: now| still)? be|remains"
    r"|(?:has|have)(?: always)? been|became|equals|reads"
    r"|ist|lautet|war|est|c'est|es|era|é|è|är|er|jest|je|adalah|là|это|теперь))(?![\w'])"
)
_SEPARATOR = r"[*_`]{0,2} {0,4}(?:[:：|\t]| =(?= )|=>|->|→|(?<= )[-–—](?= )|—)"
_FILLER = (
    r"(?:[ \t]*(?:[:,=]|\.{3}|…|\*\*|(?:now|still|just|simply|currently|actually|probably|literally|always"
    r"|also|either|definitely|usually|maybe|i think|as follows|the following|(?:something )?like"
    r"|the word|the phrase"
    r"|(?:re)?set to|changed to|updated to|jetzt|maintenant|ahora)(?![\w-]))){0,4}[ \t]*"
)
_CONNECTOR = re.compile(
    rf"(?i){_QUALIFIER}(?:(?P<copula>{COPULA_PATTERN})|(?P<separator>{_SEPARATOR})"
    rf"|(?P<change>(?: (?:has|had|got|just|now|been)){{0,3}} (?:(?:re)?set|changed|updated) to\b)){_FILLER}"
)
_CHANGE_VERB = re.compile(r"(?i)\b(?:(?:re)?set|chang|updat|switch|rotat)\w{0,3} (?:[\w'-]{1,20} ){0,4}\Z")
_CHANGE_TARGET = re.compile(rf"(?i){_QUALIFIER}(?: from (?P<old>\S{{4,64}}))? (?:back )?to\b{_FILLER}")
_DETERMINER = r"(?:the|my|our|your|his|her|their|its|this|that|an?|\w+'s)"
_REPORTING_VERB = (
    r"(?:think|thought|believe|guess|assum|say|said|tell|told|not[ei]|mention|confirm|remember\b|know\b)"
)
_PREPOSITION = r"\w(?<!value) (?:of|for|with|about|behind|on|in|to|over|against|around)"
_GERUND = (
    r"""(?:^|[.,:;!?"\n] ?|\b(?:that|and|but|because|think|not|says?) )"""
    rf"(?!{_REPORTING_VERB}|\w*(?:thing|morning|evening))\w{{2,}}ing(?: (?:out|down|up))?"
)
_SUBORDINATE_VERB = (
    r"(?:\w to|\b(?:who|whoever|where|which)(?: \w+)?"
    r"|\b(?:the|an?)(?: \w+){1,2} (?:that|i|we|you|they|he|she))"
    rf" (?!{_REPORTING_VERB}|{_DETERMINER} )\w+"
)
# The words before a label that is an object. The copula after it then has another subject: "the owner of the
# root password is Priya".
_OBJECT_POSITION = re.compile(
    rf"(?i)(?:{_PREPOSITION}|{_GERUND}|{_SUBORDINATE_VERB})"
    rf" {_DETERMINER} (?:(?!{_DETERMINER} |(?:and|but|so) )[\w-]{{1,20}} ){{0,3}}[\w-]{{0,20}}\Z"
)
# The words between a secret and a second value: "… or B", "… and my new one is B", "… but now it's B".
_CONTINUATION = re.compile(
    r"""(?i)["'`”]?[,;.]?(?: (?:and|or|but))?(?: now)? """
    rf"(?P<subject>(?:it|(?:the|my|our) \w+ one){_QUALIFIER}{COPULA_PATTERN}{_FILLER})?"
)
_SENTENCE_END = re.compile(r"""[.!?](?<!\b[A-Z][a-z]\.)\s|[\n。]|"(?:[:}\]]|, ?"|\Z)""")
_TOKEN_WITH_DIGIT = re.compile(r"""(?<![^\s"“”„«»`(,;])(?=[^\s"`(),;]{0,40}\d)[^\s"“”„«»`(),;]{6,256}""")
_IDENTIFIER_NOUN = re.compile(
    r"(?i)\b(?:(?:id|user ?name|ssid|number|ticket|order|commit|hash|fingerprint|reference|serial|version)"
    r"(?: is| was)?|user|as user|account|network|host|server|called|named|in|on|at|by|for|via):? \W?\Z"
)
_NOUN_PHRASE_CONTINUATION = re.compile(r" ([A-Za-z]+)")
_INDEFINITE = re.compile(r"(?i)\b(?:an?|any|no|every|each) (?:[\w-]{1,20} )?\Z")
_IMPERATIVE = re.compile(r"(?i)\b(?:reset|forgot|change|update|choose|create|recover) (?:\w{1,20} ){0,2}\Z")
_INSTRUMENT = re.compile(r"(?i)\b(?:with|using) (?:the )?\Z")
_ADJACENT_CONNECTOR = re.compile(r"[*_`]{0,2}(?:,? \(?|\()")
# A YAML block indicator, blank lines, a code fence, then a bullet or a quote marker.
_LINE_BREAK = re.compile(r"(?:[|>][+-]?)?[ \t]*\n\s{0,40}(?:```\w{0,12}\n\s{0,40})?(?:[-*•>] )?")
_NEXT_SENTENCE = re.compile(
    r"""(?i)[^\n.?!:"]{0,80}?(?:[.?!,;:]|\s[-–—]|(?=\n))\s{1,8}"""
    r"(?:(?:```\w{0,12}|[-=]{3,80})\n\s{0,8}|[-*•] )?"
    r"(?P<lead_in>(?:(?:it|which|(?:the |my )?(?:new|old|current) one)(?:'s| is| was| should be)"
    r"|here(?: it is| you go)|try|use)[:,]? (?:now )?)?"
)
_LINE_END = re.compile(r"""[.`*']{0,3} *(?:[\n"]|\Z)""")
_BACKWARD_CONNECTOR = re.compile(
    r"(?i) (?:is|was|as|for|(?:[-–—] )?that's|ist) (?:my|the|our|your|his|her|their|mein|das) "
    r"(?:[\w-]{1,20} ){0,2}\Z"
)
_LAST_TOKEN = re.compile(
    r"(?i)(?P<verb>\b(?:us(?:e|ed|ing)|try|enter|type|it's) )?"
    r"""(?<![^\s("])["'`“]?(?P<value>[^\s"'`“”]{4,64}?)["'`”]?,?\Z"""
)
_LOGIN_PAIR = re.compile(
    r"""(?i)(?:with |as |using |mit )?(?:user(?:name)?:? )?[`'*]{0,2}[\w.@+\\-]{1,64}[`'*]{0,2}"""
    r"(?P<separator> ?/ ?(?!/)|:(?![/ ])| \| |, | and | und |\n)"
)
_LIST_LINE = re.compile(r"\n(?P<indent>[ \t]{0,40}(?:[-*•] |\d{1,2}[.)] )?)(?P<item>[^\n\"]{1,200})")
_FOREIGN_CONNECTOR = re.compile(r"(?:是|为|為|は|[은는]|คือ|[:：=])[:：]? ?")
_FOREIGN_CLAUSE = re.compile(r"""(?:[^\n,;.!?"，。；]|[.,!?](?=\w)){0,80}""")


def find_stated_secrets(text: str, labels: list[Label]) -> Iterator[Span]:
    # The lines up to this offset have been read as the block of an earlier label.
    block_end = 0
    # For each kind of label, the offset up to which its sentence has been searched.
    searched_ends: dict[LabelKind, int] = {}
    for label in labels:
        sentence = _get_sentence_span(text, label, searched_ends.get(label.kind, 0))
        searched_ends[label.kind] = sentence.end
        yield from find_strongly_opaque_tokens(text, sentence, label.kind)
        connector = _CONNECTOR.match(text, label.end)
        if label.kind is LabelKind.LOGIN:
            yield from _find_login_password(text, label, connector)
            continue
        preceding_text = text[max(label.start - _WINDOW_LENGTH, 0) : label.start]
        if connector:
            for span in _find_connected_value(text, label, connector, preceding_text):
                yield span
                yield from _find_second_value(text, label, span.end)
            if connector.end() >= block_end and (lines := _read_block_spans(text, label, connector.end())):
                block_end = lines[-1].end
                yield from _find_block_values(text, lines, label, connector)
        if label.kind is LabelKind.AMBIGUOUS:
            continue
        if adjacent := _ADJACENT_CONNECTOR.match(text, label.end):
            is_instrument = adjacent[0] == " " and _INSTRUMENT.search(preceding_text[-12:])
            certainty = Certainty.LIKELY if is_instrument else Certainty.ADJACENT
            yield from find_secret_value(text, adjacent.end(), label.kind, certainty)
        if label.kind is LabelKind.FOREIGN:
            yield from _find_foreign_value(text, label)
        yield from _find_changed_value(text, label, preceding_text)
        yield from _find_preceding_value(text, label, preceding_text)
        yield from _find_value_in_next_sentence(text, label)


def find_strongly_opaque_tokens(text: str, window: Span, kind: LabelKind) -> Iterator[Span]:
    """Yield the strongly opaque tokens in `window`, except those that a noun introduces as identifiers."""
    for match in _TOKEN_WITH_DIGIT.finditer(text, *window):
        start = read_token_span(text, match.start()).start
        # The window may end inside the token, and a parenthesis or a comma may be part of it.
        span = Span(start, read_token_span(text, start).end)
        token = text[slice(*span)]
        if is_strongly_opaque(token, kind) and (
            has_password_symbols(token) or not _IDENTIFIER_NOUN.search(text, max(start - 20, 0), start)
        ):
            yield span


def _get_sentence_span(text: str, label: Label, min_start: int) -> Span:
    """Return the sentence around `label`, from `min_start` on and within `_WINDOW_LENGTH` of the label."""
    start = max(label.start - _WINDOW_LENGTH, min_start)
    for boundary in _SENTENCE_END.finditer(text, start, label.start):
        start = boundary.end()
    window_end = label.end + _WINDOW_LENGTH
    end = _SENTENCE_END.search(text, label.end, window_end)
    return Span(start, end.start() if end else window_end)


def _find_second_value(text: str, label: Label, start: int) -> Iterator[Span]:
    continuation = _CONTINUATION.match(text, start)
    if continuation and continuation["subject"]:
        certainty = Certainty.LIKELY if " one" in continuation["subject"] else Certainty.ADJACENT
        yield from find_secret_value(text, continuation.end(), label.kind, certainty)
    elif continuation and continuation[0].endswith((" and ", " or ")):
        spans = find_secret_value(text, continuation.end(), label.kind, Certainty.ADJACENT)
        yield from (span for span in spans if is_clause_end(text, span.end))


def _find_connected_value(
    text: str, label: Label, connector: re.Match[str], preceding_text: str
) -> Iterator[Span]:
    if connector["copula"] and _OBJECT_POSITION.search(preceding_text[-80:]):
        return
    start = connector.end()
    certainty = Certainty.CERTAIN if connector["copula"] else Certainty.LIKELY
    if line_break := _LINE_BREAK.match(text, start):
        start = line_break.end()
        certainty = Certainty.LIKELY
        # After an empty value, the next line is another key.
        if text.startswith(":", read_token_span(text, start).end):
            return
    elif label.kind is LabelKind.AMBIGUOUS and not text[start - 1].isspace():
        # `secret:name` is part of an ARN.
        return
    is_general = _is_plural(text, label) or _INDEFINITE.search(preceding_text[-30:])
    is_instruction = not connector["copula"] and _IMPERATIVE.search(preceding_text[-50:])
    is_other_cell = "|" in connector[0] or "\t" in connector[0]
    if is_general or is_instruction or is_other_cell:
        certainty = Certainty.POSSIBLE
    yield from find_secret_value(text, start, label.kind, certainty)


def _is_plural(text: str, label: Label) -> bool:
    return text.endswith("s", 0, label.end) and not text.endswith("ss", 0, label.end)


def _read_block_spans(text: str, label: Label, start: int) -> list[Span]:
    """Return the spans of the items of the list or indented block that starts on the line after `start`."""
    if text.startswith(("|", ">"), start):
        start += 1 + text.startswith(("-", "+"), start + 1)
    line_start = text.rfind("\n", max(label.start - _WINDOW_LENGTH, 0), label.start) + 1
    label_line = text[max(line_start, label.start - _WINDOW_LENGTH) : label.end]
    label_indent = len(label_line) - len(label_line.lstrip(" \t-*•"))
    is_plural = _is_plural(text, label)
    lines = []
    while (line := _LIST_LINE.match(text, start)) and (is_plural or len(line["indent"]) > label_indent):
        lines.append(Span(*line.span("item")))
        start = line.end()
    return lines


def _find_block_values(
    text: str, lines: list[Span], label: Label, connector: re.Match[str]
) -> Iterator[Span]:
    is_block_scalar = text.startswith(("|", ">"), connector.end()) and label.kind is not LabelKind.AMBIGUOUS
    for line in lines:
        item = text[slice(*line)].rstrip()
        if is_block_scalar and not PLACEHOLDER_PATTERN.match(item):
            yield Span(line.start, line.start + len(item))
        elif item.count(" ") <= 3:
            span = read_token_span(text, line.start + item.rfind(" ") + 1)
            token = text[slice(*span)]
            if is_opaque_secret(token, label.kind) and (len(token) >= 6 or not token.isdigit()):
                yield span


def _find_changed_value(text: str, label: Label, preceding_text: str) -> Iterator[Span]:
    target = _CHANGE_TARGET.match(text, label.end)
    if target and _CHANGE_VERB.search(preceding_text) and not preceding_text.endswith(" from "):
        if target["old"]:
            yield from find_secret_value(text, target.start("old"), label.kind, Certainty.CERTAIN)
        yield from find_secret_value(text, target.end(), label.kind, Certainty.LIKELY)


def _find_preceding_value(text: str, label: Label, preceding_text: str) -> Iterator[Span]:
    """Yield the span of a secret that precedes `label`, such as X in "X is my password"."""
    # In "Auth0 is our password provider", the label only modifies the next noun.
    next_word = _NOUN_PHRASE_CONTINUATION.match(text, label.end)
    if next_word and next_word[1].lower() not in FUNCTION_WORDS and not is_clause_end(text, label.end):
        return
    connector = _BACKWARD_CONNECTOR.search(preceding_text)
    match = connector and _LAST_TOKEN.search(preceding_text, 0, connector.start())
    # "Ask ada92 for the password" contains no secret.
    if connector and match and (match["verb"] or " for " not in connector[0]):
        value = match["value"]
        is_word = label.kind is LabelKind.PASSWORD and is_password_word(value)
        is_stated = match["verb"] or not preceding_text[: match.start()].strip()
        is_pin = label.kind in NUMERIC_KINDS and value.isdigit()
        if (
            is_opaque_secret(value, label.kind)
            or is_pin
            or (is_word and is_stated and " for " not in connector[0])
        ):
            offset = label.start - len(preceding_text)
            yield Span(offset + match.start("value"), offset + match.end("value"))


def _find_value_in_next_sentence(text: str, label: Label) -> Iterator[Span]:
    """Yield the span of a secret in the sentence or on the line after `label`.

    The secret must end its line or have a lead-in, as in "I have a new password. It is X".
    """
    if match := _NEXT_SENTENCE.match(text, label.end):
        for span in find_secret_value(text, match.end(), label.kind, Certainty.ADJACENT):
            if match["lead_in"] or _LINE_END.match(text, span.end):
                yield span


def _find_login_password(text: str, label: Label, connector: re.Match[str] | None) -> Iterator[Span]:
    """Yield the span of the password in the pair that follows `label`, such as Y in "my login is X / Y"."""
    start = connector.end() if connector else label.end + 1
    if line_break := _LINE_BREAK.match(text, start if connector else label.end):
        start = line_break.end()
    pair = _LOGIN_PAIR.match(text, start)
    has_password_label = "p" in text[label.start : label.end].lower()
    if not pair or not (connector or pair["separator"].strip() in ("/", ":") or has_password_label):
        # "email and password: X" has one value, not a pair.
        if connector and has_password_label:
            yield from find_secret_value(text, start, LabelKind.PASSWORD, Certainty.POSSIBLE)
        return
    span = read_token_span(text, pair.end() + text.startswith("`", pair.end()))
    token = text[slice(*span)]
    # After a comma or "and", the token may be the subject of another clause.
    is_listed = pair["separator"] in (", ", " and ") and not (
        has_password_label or is_clause_end(text, span.end)
    )
    if text.startswith(":", span.end) or is_listed or token.lower() == "password":
        return
    is_explicit = has_password_label or pair["separator"] == " / "
    is_word = is_explicit and (token.islower() or has_password_label) and is_password_word(token)
    if (is_opaque(token) and not (token.isdigit() and pair["separator"] == ":")) or is_word:
        yield span


def _find_foreign_value(text: str, label: Label) -> Iterator[Span]:
    """Yield the spans of the secrets in the clause after a non-English `label`.

    Any opaque token in the clause counts, because word order varies between languages.
    """
    clause = _FOREIGN_CLAUSE.match(text, label.end)
    assert clause
    previous_token = ""
    for match in TOKEN_PATTERN.finditer(text, label.end, clause.end()):
        span = read_token_span(text, match.start() + match[0].startswith(":"))
        token = text[slice(*span)]
        if is_opaque_secret(token, label.kind) and previous_token not in PHRASE_OPENERS - {"in", "on", "to"}:
            yield span
        previous_token = token.lower()
    if connector := _FOREIGN_CONNECTOR.match(text, label.end):
        span = read_token_span(text, connector.end())
        is_unspaced = not text[label.start].isascii() and not text.startswith(" ", span.end)
        if is_unspaced and span.end - span.start >= 4 and is_password_word(text[slice(*span)]):
            yield span
        yield from find_secret_value(text, connector.end(), label.kind, Certainty.LIKELY)
