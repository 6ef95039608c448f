"""Groups a message's sentences into statements, so that a request to remember is kept whole or not at all."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from memory_promotion.adapters.rules.remember_requests import (
    is_back_reference,
    is_placeholder,
    parse_remember_request,
)
from memory_promotion.adapters.rules.sentences import Sentence, capitalize_sentence, strip_discourse_markers
from memory_promotion.domain.excerpts.speaker_attribution import BLOCK_PLACEHOLDER
from memory_promotion.text.cues.small_talk import is_small_talk
from memory_promotion.text.sentences import is_question

# A request to remember includes at most this many later sentences that do not match `_DEPENDENCY_CUE`.
_MAX_UNCUED_SENTENCES = 2
_PARAGRAPH_LINE_BREAKS = 2
# Marks a sentence as a condition on an earlier one, even in another paragraph.
_CONDITION_CUE = re.compile(
    r"^(?:but|however|otherwise|(?:please |just )?not)\b|\bfirst\W*$"
    r"|\b(?:only|except|exceptions?|unless|(?:as|so) long as|beforehand|in advance|approval|permission"
    r"|at (?:most|least)|(?:no|not) more than|(?:does not|doesn't) apply)\b",
    re.IGNORECASE,
)
_DEPENDENCY_CUE = re.compile(
    r"^(?:or|if|when|before|after|actually|sorry)\b|\b(?:do (?:so|it|that|this)|(?:make|be) sure|wait)\b"
    rf"|\b(?:otherwise|never|always|must|first|until|though)\b|{_CONDITION_CUE.pattern}",
    re.IGNORECASE,
)
_PERMISSION = re.compile(
    r"\b(?:(?:you|we|they|agents?|assistant|bot|staff|anyone|everyone) (?:can|may|could)(?!'t| not| never)"
    r"|(?:can|may) be \w+ed|(?<!not )(?:allowed|permitted|authori[sz]ed)|permission|approval to|go ahead"
    r"|(?:free|welcome|cleared|ok|okay|fine|safe|alright) (?:for you )?to|(?:is|are) (?:ok|okay|fine)"
    r"|no need to|(?:don't|do not) (?:need|have) to)\b",
    re.IGNORECASE,
)
_TOPIC_CHANGE = re.compile(
    r"(?:now|next|anyway|btw|by the way|unrelated|separately|on another note|moving on|let'?s)\b",
    re.IGNORECASE,
)
_CODE_REFERENCE = re.compile(r"\b(?:this|these|following|follows|below|like so)\b|[^.!?]$", re.IGNORECASE)
_NEW_TASK = re.compile(
    r"(?:now|next|can|could|would|let'?s|i (?:need|want)|i'd like|add|book|cancel|check|create|draft|explain"
    r"|find|fix|get|give|help|list|make|run|schedule|send|show|summari[sz]e|tell|write)\b",
    re.IGNORECASE,
)
_BACK_REFERENCE = re.compile(
    r"(?:but|however|otherwise|it|that|this|they|those|he|she|then)\b", re.IGNORECASE
)


class Statement(NamedTuple):
    sentences: tuple[Sentence, ...]
    # The content to remember, without the request phrase. Empty if the statement is not a request.
    requested_parts: tuple[Sentence, ...] = ()


class SentencePredicates(NamedTuple):
    # Whether a sentence is a fact about the user, which is a statement of its own.
    is_fact: Callable[[str], bool]
    # Whether a sentence starts with a standing instruction, such as "Always reply in French".
    is_instruction: Callable[[str], bool]


def group_statements(sentences: Sequence[Sentence], predicates: SentencePredicates) -> Iterator[Statement]:
    # The sentences from `pending_start` to `index` are not requests, unless a later one refers back to them.
    pending_start = 0
    index = 0
    while index < len(sentences):
        sentence = sentences[index]
        content = None if sentence.is_in_quotation else parse_remember_request(sentence.text)
        refers_back = not sentence.is_in_quotation and is_back_reference(sentence.text)
        if not refers_back and content is None:
            index += 1
            continue
        refers_back |= content == "" and not _has_announced_content(sentences, index)
        start = index
        end = index + 1
        parts: list[Sentence] = []
        if refers_back and _has_antecedent(sentences, index):
            start = _find_antecedent(sentences, pending_start, index)
            parts = list(sentences[start:index])
        else:
            if content and not refers_back and not is_placeholder(content):
                parts = [sentence._replace(text=content, list_marker="")]
            end = _find_request_end(sentences, index, parts, predicates.is_fact)
            parts += sentences[index + 1 : end]
        if parts:
            end, conditions = _find_conditions(sentences, end, parts, predicates)
            parts += conditions
        yield from _group_unrequested_sentences(sentences[pending_start:start], predicates)
        if parts and _is_request_complete(parts, predicates):
            yield Statement(tuple(sentences[start:end]), tuple(parts))
        pending_start = end
        index = end
    yield from _group_unrequested_sentences(sentences[pending_start:], predicates)


def has_condition(text: str) -> bool:
    return _CONDITION_CUE.search(text) is not None


def _group_unrequested_sentences(
    sentences: Sequence[Sentence], predicates: SentencePredicates
) -> Iterator[Statement]:
    """Yield each sentence as a statement. A standing instruction includes the conditions that follow it."""
    start = 0
    while start < len(sentences):
        sentence = sentences[start]
        end = start + 1
        is_instruction = predicates.is_instruction(sentence.text)
        while is_instruction and end < len(sentences) and _is_condition(sentences[end].text, predicates):
            end += 1
        if not sentence.is_in_quotation and not (is_instruction and _is_dependent_on_code(sentence)):
            yield Statement(tuple(sentences[start:end]))
        start = end


def _is_condition(text: str, predicates: SentencePredicates) -> bool:
    return has_condition(text) and not (is_question(text) or predicates.is_fact(text))


def _is_dependent_on_code(sentence: Sentence) -> bool:
    """Return whether `sentence` continues in, or refers to, the code block that was removed after it."""
    return sentence.precedes_code and _CODE_REFERENCE.search(sentence.text) is not None


def _is_request_complete(parts: Sequence[Sentence], predicates: SentencePredicates) -> bool:
    if parts[-1].text.endswith(":") or parts[0].is_in_quotation:
        return False
    # After a complete fact, such as "Remember that I use Python", the code is an attachment.
    text = parts[0].text
    return not any(map(_is_dependent_on_code, parts)) or (
        predicates.is_fact(text) and not predicates.is_instruction(text)
    )


def _find_conditions(
    sentences: Sequence[Sentence], start: int, parts: Sequence[Sentence], predicates: SentencePredicates
) -> tuple[int, list[Sentence]]:
    """Find the sentences from index `start` on that may restrict `parts`.

    Return the index after the last of them, and the sentences. A condition can have any wording, so if
    `parts` grants a permission, every sentence counts unless it is recognized as something else. Otherwise,
    only the recognized conditions that directly follow `parts` count.
    """
    is_permission = any(_PERMISSION.search(part.text) and not predicates.is_fact(part.text) for part in parts)
    if (
        not is_permission
        and predicates.is_fact(parts[-1].text)
        and not predicates.is_instruction(parts[-1].text)
    ):
        return start, []
    end = start
    conditions = []
    is_on_topic = True
    for index in range(start, len(sentences)):
        sentence = sentences[index]
        content = parse_remember_request(sentence.text)
        text = content or sentence.text
        if is_back_reference(text) and index > start:
            break
        if is_small_talk(text) or is_back_reference(text):
            continue
        if not is_permission:
            is_new_block = sentence.list_marker or sentence.line_break_count >= len(BLOCK_PLACEHOLDER)
            is_new_task = sentence.line_break_count >= _PARAGRAPH_LINE_BREAKS and _NEW_TASK.match(text)
            if content is not None or is_new_block or is_new_task or not _is_condition(text, predicates):
                break
        elif not _DEPENDENCY_CUE.search(text) or (not is_on_topic and not has_condition(text)):
            if content is not None or predicates.is_fact(text):
                break
            is_on_topic = is_on_topic and not _TOPIC_CHANGE.match(text)
            if is_question(text) or not is_on_topic:
                continue
        conditions.append(sentence._replace(text=capitalize_sentence(text)) if content else sentence)
        end = index + 1
    return end, conditions


def _has_announced_content(sentences: Sequence[Sentence], index: int) -> bool:
    """Return whether the content of the request at `index` follows it, rather than precedes it."""
    if sentences[index].text.endswith(":") or sentences[index].precedes_code:
        return True
    text = sentences[index + 1].text if index + 1 < len(sentences) else ""
    return not (is_small_talk(text) or is_question(text) or _TOPIC_CHANGE.match(text))


def _has_antecedent(sentences: Sequence[Sentence], index: int) -> bool:
    """Return whether the request at `index` follows a sentence that is not small talk."""
    return index > 0 and not is_small_talk(sentences[index - 1].text)


def _find_antecedent(sentences: Sequence[Sentence], first_index: int, reference_index: int) -> int:
    """Return the start index of the statement that the sentence at `reference_index` refers back to.

    That sentence is a request such as "Remember that." The result is at least `first_index`.
    """
    start = max(reference_index - 1, first_index)
    while start > first_index and sentences[start].line_break_count < len(BLOCK_PLACEHOLDER):
        sentence = sentences[start]
        previous = sentences[start - 1]
        continues_list = sentence.list_marker and previous.list_marker
        refers_back = sentence.line_break_count < _PARAGRAPH_LINE_BREAKS and _BACK_REFERENCE.match(
            sentence.text
        )
        if not (continues_list or refers_back or sentence.is_in_quotation or previous.text.endswith(":")):
            break
        start -= 1
    # The sentences between a permission and the back reference are the permission's conditions.
    for index in range(start, first_index - 1, -1):
        if index < reference_index and _PERMISSION.search(sentences[index].text):
            return index
        if sentences[index].line_break_count >= _PARAGRAPH_LINE_BREAKS:
            break
    return start


def _find_request_end(
    sentences: Sequence[Sentence], request_index: int, parts: list[Sentence], is_fact: Callable[[str], bool]
) -> int:
    """Return the index after the last sentence that belongs to the request at `request_index`.

    `parts` is the content in the request's own sentence, and is empty if that sentence has none.
    """
    is_list_item = bool(sentences[request_index].list_marker)
    is_announcement = not parts or parts[0].text.endswith(":")
    is_complete_fact = not is_announcement and is_fact(parts[0].text)
    is_in_list = False
    uncued_count = 0
    for index in range(request_index + 1, len(sentences)):
        sentence = sentences[index]
        previous = sentences[index - 1]
        text = sentence.text
        if sentence.line_break_count >= len(BLOCK_PLACEHOLDER):
            return index
        if sentence.is_in_quotation and sentence.line_break_count < _PARAGRAPH_LINE_BREAKS:
            continue
        if is_complete_fact or is_back_reference(text) or parse_remember_request(text) is not None:
            return index
        is_announced = previous.text.endswith(":") or (is_announcement and index == request_index + 1)
        is_in_list = bool(sentence.list_marker) if sentence.line_break_count else is_in_list
        if is_announced or (is_in_list and not is_list_item):
            continue
        if is_in_list or sentence.line_break_count >= _PARAGRAPH_LINE_BREAKS:
            return index
        if is_small_talk(text) or is_question(text) or (not is_announcement and is_fact(text)):
            return index
        if _DEPENDENCY_CUE.search(text):
            continue
        # After "Remember this:", each line is an item even without a list marker.
        uncued_count += not is_announcement
        starts_new_line = sentence.line_break_count and previous.text.endswith((".", "!", "?"))
        if uncued_count > _MAX_UNCUED_SENTENCES or (starts_new_line and not is_announcement):
            return index
        if (
            text.endswith("!")
            or text.lower().startswith("please")
            or _NEW_TASK.match(strip_discourse_markers(text))
        ):
            return index
    return len(sentences)
