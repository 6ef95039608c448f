"""Finds a phrase as whole words, ignoring case, accents, spacing and the form of punctuation."""

import regex

from memory_promotion.text.character_folding import fold_letters, normalize_characters

# Spaces do not separate the words of these scripts, and Korean attaches its particles.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー"
_LETTER = rf"[[\p{{L}}\p{{Mn}}\p{{Mc}}]--[{_UNSPACED}\p{{Variation_Selector}}]]"
_DIGIT = r"\d"
# Hebrew and Arabic attach conjunctions and prepositions to the next word.
_CLITICS = "[והבכלמשوفبكل]{1,2}"
# Maps variants of quotes and dashes to ASCII. `normalize_characters` leaves them, because they delimit search
# terms.
_PUNCTUATION = str.maketrans("`´′ʻʹ‒–—−“”„«»", "'''''----" + 5 * '"')


def fold_for_phrase_search(text: str) -> str:
    return " ".join(fold_letters(normalize_characters(text.translate(_PUNCTUATION))).split())


def compile_phrase(phrase: str) -> regex.Pattern[str]:
    """Return a pattern that finds `phrase` as whole words in the output of `fold_for_phrase_search`.

    A change between letters and digits is a word boundary, so "ada" matches "ada1985".
    """
    normalized_phrase = fold_for_phrase_search(phrase)
    # A phrase of only invisible characters matches nothing.
    pattern = regex.escape(normalized_phrase) or "(?!)"
    if regex.match(_LETTER, normalized_phrase[:1], regex.V1):
        pattern = rf"(?<=(?<!{_LETTER})(?:{_CLITICS})?){pattern}"
    elif normalized_phrase[:1].isdecimal():
        pattern = rf"(?<!{_DIGIT}){pattern}"
    for character_class in (_LETTER, _DIGIT):
        if regex.match(character_class, normalized_phrase[-1:], regex.V1):
            pattern += rf"(?!{character_class})"
    return regex.compile(pattern, regex.V1)
