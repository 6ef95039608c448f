"""Finds the values that identify a statement on their own, such as a name or a phone number.

A text has such a value if its `list_value_keys` intersect the statement's `find_identifying_keys`.

Names are recognized by their capitals, so none is found in lower-case text or in a script without case. Only
numbers, topic words and the share of distinctive terms apply there.
"""

from collections.abc import Iterator
from itertools import pairwise

import regex

from memory_promotion.domain.excerpts.forget_rules import get_term_keys
from memory_promotion.text.character_folding import fold_letters, normalize_characters
from memory_promotion.text.claim_tokens import build_word_set

# Phone numbers are compared by this many final digits, since their prefixes vary. The SQL routine
# `list_number_suffixes` uses the same value.
_NUMBER_SUFFIX_LENGTH = 7
_MIN_NUMBER_LENGTH = 3
# Length approximates rarity: "sesame" and "insulin" identify a statement, and "black" does not.
_MIN_RARE_WORD_LENGTH = 6
# In a statement with more topic words than this, no single one of them identifies it.
_MAX_TOPIC_WORD_COUNT = 2
# Words up to this length do not count towards `_MAX_TOPIC_WORD_COUNT`. They may be stop words, which are
# listed only for English.
_MAX_FUNCTION_WORD_LENGTH = 4
_MAX_INFLECTION_LENGTH = 3

_WORD = regex.compile(r"[\p{Cased}\d][\p{Cased}\p{M}\d]*|[[\p{L}\p{M}]--\p{Cased}]+", regex.V1)
_GROUPED_NUMBER = regex.compile(r"\d+(?:[\s(),./-]{1,2}\d+)*")
# A match of `_GROUPED_NUMBER` can be a list of numbers. This matches at each position where a long number can
# end before the last group, and captures the groups that contain its suffix. A match after every group would
# make a key of a prefix such as "+1 415 555", which other numbers share.
_INNER_NUMBER_END = regex.compile(
    rf"""(?<=\d)(?=\D)
    (?:
        (?<=\d{{{_NUMBER_SUFFIX_LENGTH}}})  # 4155550132 24
        | (?=\D?[,/(])  # 415-555-0132, 24
        | (?=(?:\D*\d){{{_NUMBER_SUFFIX_LENGTH}}})  # 415-555-0132 415-555-0199
    )
    (?<=(\d*(?:\d\D*){{{_NUMBER_SUFFIX_LENGTH}}}))""",
    regex.VERBOSE,
)
_NON_DIGITS = regex.compile(r"\D+")
_YEAR = regex.compile(r"(?:19|20)\d\d")
_EMAIL_ADDRESS = regex.compile(r"(?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)+")
# Parts of names that identify a statement only together with an adjacent name or number.
_GENERIC_NAME_PARTS = build_word_set(
    """new old north south east west upper lower great little high main central united national royal
    street st road rd lane avenue ave drive way close court place square park hill city bank university
    college school hospital group inc ltd gmbh san santa saint los las la le el de van von mr mrs ms dr
    monday tuesday wednesday thursday friday saturday sunday mondays tuesdays wednesdays thursdays fridays
    saturdays sundays january february march april may june july august september october november december"""
)
_LABEL_LINKING_WORDS = build_word_set("is are was name named called")
# If one of these is a statement's second word, the first word is its subject, so a capital can mark a name.
_SUBJECT_FOLLOWERS = build_word_set("is has was had will can and s")


def find_identifying_keys(statement: str, distinctive_keys: frozenset[str]) -> set[str]:
    """Return the keys of the identifying values in `statement` that have a term in `distinctive_keys`."""
    statement = normalize_characters(statement)
    words: list[str] = _WORD.findall(statement)

    def is_distinctive(text: str) -> bool:
        return not distinctive_keys.isdisjoint(get_term_keys(text))

    distinctive_indexes = {index for index, word in enumerate(words) if is_distinctive(word)}
    value_indexes = {index for index in distinctive_indexes if _is_name_or_number(words, index)}
    keys = {
        _get_name_key(words[index])
        for index in value_indexes
        if not words[index].isdecimal() and fold_letters(words[index]) not in _GENERIC_NAME_PARTS
    }
    keys.update(
        _get_pair_key(words[index], words[index + 1]) for index in value_indexes if index + 1 in value_indexes
    )
    keys.update(filter(is_distinctive, _EMAIL_ADDRESS.findall(fold_letters(statement))))
    for number in filter(is_distinctive, _find_numbers(statement)):
        digits = _NON_DIGITS.sub("", number)
        if len(digits) >= _MIN_NUMBER_LENGTH and not _YEAR.fullmatch(digits):
            keys.add(f"#{digits[-_NUMBER_SUFFIX_LENGTH:]}")

    label_indexes = _find_label_indexes(words, value_indexes, distinctive_indexes)
    topic_words = {words[index] for index in distinctive_indexes - value_indexes - label_indexes}
    # Each topic word identifies the statement, whatever its length, as in "I have gout" and "allergic to nuts
    # and eggs".
    has_independent_topics = not keys and (
        len(topic_words) == 1 or (len(topic_words) == 2 and not {"and", "or"}.isdisjoint(words))
    )
    if sum(len(word) > _MAX_FUNCTION_WORD_LENGTH for word in topic_words) <= _MAX_TOPIC_WORD_COUNT:
        for word in topic_words:
            term_keys = get_term_keys(word)
            # A word of an unspaced script has several terms, and none of them identifies it.
            if len(term_keys) == 1 and (has_independent_topics or len(word) >= _MIN_RARE_WORD_LENGTH):
                keys |= term_keys
    return keys


def list_value_keys(text: str) -> set[str]:
    """Return each key that `find_identifying_keys` could give for a value in `text`."""
    text = normalize_characters(text)
    words: list[str] = _WORD.findall(text)
    keys = {*get_term_keys(text), *_EMAIL_ADDRESS.findall(fold_letters(text))}
    keys.update(_get_pair_key(first, second) for first, second in pairwise(words))
    is_prose = text[:1].isupper()
    for word in words:
        name = fold_letters(word)
        min_length = _get_min_name_key_length(name)
        # Prose capitalises a name, so "a nice hotel" does not name Nice. Tool arguments often do not.
        if not (is_prose and word.isalpha() and word.islower() and len(name) <= min_length):
            lengths = range(max(min_length, len(name) - _MAX_INFLECTION_LENGTH), len(name))
            keys.update(f"={name[:length]}" for length in (*lengths, len(name)))
    for number in _GROUPED_NUMBER.findall(text):
        groups = _NON_DIGITS.split(number)
        digits = "".join(groups)
        keys.update(f"#{group}" for group in (*groups, *map("".join, pairwise(groups)), digits))
        # The next number of a list may follow directly, so the suffix can be at any offset.
        offsets = range(len(digits) - _NUMBER_SUFFIX_LENGTH + 1)
        keys.update(f"#{digits[offset : offset + _NUMBER_SUFFIX_LENGTH]}" for offset in offsets)
    return keys


def _find_numbers(text: str) -> Iterator[str]:
    """Yield each sequence of digit groups, and the final groups of each long number inside it."""
    for sequence in _GROUPED_NUMBER.findall(text):
        yield sequence
        yield from _INNER_NUMBER_END.findall(sequence)


def _is_name_or_number(words: list[str], index: int) -> bool:
    word = words[index]
    if any(map(str.isdecimal, word)):
        return word.isdecimal() or len(word) >= _MIN_NUMBER_LENGTH
    if len(word) < 2 or not any(map(str.isupper, word)):
        return False
    if index > 0 or not word.istitle():
        return True
    next_word = words[1] if len(words) > 1 else ""
    # A capitalized first word is a name only if the next word looks like a verb or a surname: "Ottilie loves
    # kites" and "Ottilie Marsh", but not "Loves kites", "Visited Paris" or "Je suis".
    return next_word in _SUBJECT_FOLLOWERS or (
        len(word) > 2
        and not word.endswith(("s", "ed"))
        and (next_word.istitle() or next_word.endswith(("s", "ed")))
    )


def _find_label_indexes(words: list[str], value_indexes: set[int], distinctive_indexes: set[int]) -> set[int]:
    """Return the indexes of the words that give only the category of a value.

    Examples are "dog" in "a dog named Rex", and "home address" before an address.
    """
    label_indexes: set[int] = set()
    is_before_value = False
    for index in reversed(range(len(words))):
        if index in value_indexes:
            is_before_value = True
        elif is_before_value and index in distinctive_indexes:
            label_indexes.add(index)
        elif words[index] not in _LABEL_LINKING_WORDS:
            is_before_value = False
    return label_indexes


def _get_name_key(word: str) -> str:
    """Return the key of a name. It omits the last letter of a long name, which inflection may change."""
    name = fold_letters(word)
    is_inflectable = name.isalpha() and len(name) > _get_min_name_key_length(name)
    return f"={name[:-1] if is_inflectable else name}"


def _get_min_name_key_length(name: str) -> int:
    """Return the minimum length to which `name` may be truncated for a key.

    It is lower for a non-ASCII name, since Russian and Greek also inflect short names.
    """
    return 6 if name.isascii() else 4


def _get_pair_key(first_word: str, second_word: str) -> str:
    return fold_letters(f"{first_word} {second_word}")
