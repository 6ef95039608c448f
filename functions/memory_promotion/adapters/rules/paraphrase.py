"""Detects whether one English statement is a paraphrase or a simple negation of another.

Both are normalized and must then match token by token, so any difference that no rule covers makes them
distinct.
"""

import re
from collections.abc import Iterator

from memory_promotion.adapters.rules.synonyms import (
    BASE_FORM_BY_PAST_FORM,
    CANONICAL_SYNONYMS,
    PHRASE_REWRITE_RULES,
)
from memory_promotion.text.claim_tokens import (
    AUXILIARY_VERBS,
    ClaimToken,
    TokenKind,
    build_spelling_map,
    build_word_set,
)
from memory_promotion.text.terms import extract_terms

_AUXILIARY_BASE_FORMS = build_spelling_map("be/am/is/are have/has do/does")
_FIRST_PERSON = build_word_set("i me my")
_PREPOSITIONS = build_word_set("in on at for every before after during")
_ADVERBS = build_word_set(
    "always usually normally typically generally often frequently also still only really"
)
_TIME_UNITS = build_word_set("sec minute hour day week month year")
# Prefilter: most statements match no rewrite rule, and one combined search rules them all out.
_ANY_REWRITE_RULE = re.compile(
    r"\b(?:" + "|".join(pattern.pattern.removeprefix(r"\b") for pattern, _ in PHRASE_REWRITE_RULES) + ")"
)
_ORDINAL_SUFFIX = re.compile(r"(?:st|nd|rd|th)$")
_INFLECTION_SUFFIX = re.compile(r"(?:s|ed|ing)$")
# With one of these words, a statement and its negation can both be true: "Some tests fail", "Users who pay
# see ads".
_NON_EXCLUSIVE_WORDS = build_word_set(
    """? some many several sometimes often may might could if unless when while until because who which that
    where or and but"""
)


def is_paraphrase(first_tokens: list[ClaimToken], second_tokens: list[ClaimToken]) -> bool:
    first_terms = _normalize_tokens(first_tokens)
    second_terms = _normalize_tokens(second_tokens)
    has_matching_order = any(
        _is_equivalent_sequence(first_order, second_order)
        for first_order in _generate_word_orders(first_terms)
        for second_order in _generate_word_orders(second_terms)
    )
    return has_matching_order and _has_consistent_names(first_tokens, second_tokens)


def is_negation(negation: list[ClaimToken], claim: list[ClaimToken]) -> bool:
    """Return whether `negation` is `claim` with only "not", "never" or "no longer" added to its verb."""
    if any(token.kind is TokenKind.NEGATION or token.text in _NON_EXCLUSIVE_WORDS for token in claim):
        return False
    texts = ["", *(token.text for token in negation), ""]
    for index, token in enumerate(negation):
        previous_text = texts[index]
        next_text = texts[index + 2]
        is_no_longer = (token.text, next_text) == ("no", "longer")
        if (
            is_no_longer
            or token.text == "never"
            or (token.text == "not" and previous_text in AUXILIARY_VERBS)
        ):
            affirmative_tokens = negation[:index] + negation[index + 1 + is_no_longer :]
            suffix_length = 2 if texts[-3:-1] == ["any", "more"] else texts[-2] == "anymore"
            return is_paraphrase(
                affirmative_tokens[: len(affirmative_tokens) - suffix_length],
                [token for token in claim if token.text != "still"],
            )
    return False


def _has_consistent_names(first_tokens: list[ClaimToken], second_tokens: list[ClaimToken]) -> bool:
    """Return False if two names differ only by an inflection-like suffix, such as "Adam" and "Adams"."""
    first_names = _get_names(first_tokens)
    second_names = _get_names(second_tokens)
    return not any(
        _has_same_meaning(first_name, second_name)
        for first_name in first_names - second_names
        for second_name in second_names - first_names
    )


def _get_names(tokens: list[ClaimToken]) -> set[str]:
    return {token.text for token in tokens if token.kind is TokenKind.NAME and "day" not in token.text}


def _normalize_tokens(tokens: list[ClaimToken]) -> list[str]:
    spellings = list(_normalize_spellings(tokens))
    text = " ".join(spellings)
    for pattern, replacement in PHRASE_REWRITE_RULES if _ANY_REWRITE_RULE.search(text) else ():
        text = pattern.sub(replacement, text)
    verbs = {*_find_verbs(tokens), *set(text.split()).difference(spellings)}
    return [f"present:{term}" if term in verbs and _is_present_verb(term) else term for term in text.split()]


def _find_verbs(tokens: list[ClaimToken]) -> Iterator[str]:
    """Yield the verbs that follow "I", "do" or "does".

    They are in base form, and must match the third-person form in a paraphrase: "I like", "the user likes".
    """
    expects_verb = False
    for token in tokens:
        if expects_verb and (token.kind is TokenKind.NEGATION or token.text in _ADVERBS):
            continue
        if expects_verb and token.kind is TokenKind.CONTENT_WORD:
            yield token.text
        expects_verb = token.text in ("i", "do", "does")


def _is_present_verb(term: str) -> bool:
    is_function_word = term in AUXILIARY_VERBS or term in _PREPOSITIONS
    return term.isalpha() and not is_function_word and _parse_verb_form(term)[0] == "present"


def _normalize_spellings(tokens: list[ClaimToken]) -> Iterator[str]:
    # If the text mentions the user, as in "I called the user", "I" is someone else.
    is_writer_user = all(token.key != "user" for token in tokens)
    texts = ["", *(token.text for token in tokens), ""]
    for previous_text, token, next_text in zip(texts, tokens, texts[2:], strict=False):
        if token.kind is TokenKind.NUMBER and token.text not in ("once", "twice"):
            yield token.key + ("th" if _ORDINAL_SUFFIX.search(token.text) and token.key.isdigit() else "")
        elif token.kind is TokenKind.UNIT and not token.text.endswith("ly"):
            yield token.key
        elif token.kind is not TokenKind.FUNCTION_WORD:
            yield token.text
        elif token.text in ("a", "an"):
            if next_text in _TIME_UNITS and previous_text not in _PREPOSITIONS:
                yield "per"
            elif previous_text in ("has", "have", "owns", "own") and next_text != "preference":
                yield "a"  # In "has a dog", the article is a quantity.
            elif next_text in ("few", "little"):
                yield "a"
        elif token.text in _FIRST_PERSON and is_writer_user:
            yield "user"
        elif token.text not in ("the", "do", "does") or (token.text != "the" and not next_text):
            yield _AUXILIARY_BASE_FORMS.get(token.text, token.text)


def _generate_word_orders(terms: list[str]) -> Iterator[list[str]]:
    """Yield the word orders of `terms` that keep each term's grammatical role."""
    yield terms
    if terms and terms[0] in _PREPOSITIONS:
        yield from (terms[length:] + terms[:length] for length in range(2, 6))
    if "be" not in terms:
        return
    subject = terms[: terms.index("be")]
    predicate = terms[terms.index("be") + 1 :]
    if {"favourite", "favorite", "preferred", "default"} & set(subject):
        yield [*predicate, "be", *subject]
    if predicate[1:2] == ["by"] and _parse_verb_form(predicate[0])[0] == "past":
        end = next((index for index, term in enumerate(predicate) if term in _PREPOSITIONS), len(predicate))
        yield [*predicate[2:end], f"present:{predicate[0]}", *subject, *predicate[end:]]


def _is_equivalent_sequence(first_terms: list[str], second_terms: list[str]) -> bool:
    return len(first_terms) == len(second_terms) > 0 and all(
        map(_is_equivalent_term, first_terms, second_terms, strict=True)
    )


def _is_equivalent_term(first_term: str, second_term: str) -> bool:
    if first_term == second_term:
        return True
    # Only a verb, which has a form prefix such as "present:", may differ in its final "s". The table `order`
    # is not the table `orders`.
    if ":" not in first_term + second_term and _is_plural(first_term) != _is_plural(second_term):
        return False
    return _has_same_meaning(first_term, second_term)


def _is_plural(term: str) -> bool:
    return term == "children" or (term.endswith("s") and not term.endswith(("ss", "us", "is")))


def _has_same_meaning(first_term: str, second_term: str) -> bool:
    first_form, first_term = _parse_verb_form(first_term)
    second_form, second_term = _parse_verb_form(second_term)
    if (first_form, first_term) == (second_form, second_term):
        return True
    return first_form == second_form and not _get_canonical_forms(first_term).isdisjoint(
        _get_canonical_forms(second_term)
    )


def _parse_verb_form(term: str) -> tuple[str, str]:
    """Return the verb form of `term`, and `term` without its form prefix.

    Forms must match: "lived" is not "lives", and "likes fishing" is not "likes fish".
    """
    form, _, unprefixed_term = term.partition(":")
    if form in ("present", "gerund") and unprefixed_term:
        return form, unprefixed_term
    if BASE_FORM_BY_PAST_FORM.get(term, term) != term or (
        term.endswith("ed") and extract_terms(term) != [term]
    ):
        return "past", term
    is_gerund = term.endswith("ing") and extract_terms(term) != [term]
    return "gerund" if is_gerund else "present", term


def _get_canonical_forms(term: str) -> set[str]:
    """Return the canonical synonym of each possible base form of `term`."""
    base_forms = {term, BASE_FORM_BY_PAST_FORM.get(term, term)}
    if term.isascii() and term.isalpha() and (suffix := _INFLECTION_SUFFIX.search(term)):
        stem = term[: suffix.start()]
        spellings = (stem, stem + "e", stem[:-1], re.sub("ie?$", "y", stem))
        # Keep the spellings that have the same stem as `term`, which excludes "hop" for "hoping". Comparing
        # stems alone would conflate "university" and "universe".
        base_forms.update(
            spelling
            for spelling in spellings
            if len(spelling) > 2 and extract_terms(spelling) == extract_terms(term)
        )
    return {CANONICAL_SYNONYMS.get(base_form, base_form) for base_form in base_forms}
