"""Distinguishes a statement from its negation, and from the same statement about another person.

Only English words for relatives, friends and colleagues are recognized. A name does not qualify a clause:
after "Lives in Paris" is erased, "Tom lives in Paris" is still rejected, because Tom may be the user.
"""

from collections.abc import Callable

import regex

from memory_promotion.text.claim_tokens import AUXILIARY_VERBS, TokenKind, build_word_set, tokenize_claim
from memory_promotion.text.terms import extract_terms

_CLAUSE_BOUNDARY = regex.compile(r"(?i)[,;:.!?](?:\s|$)|\n|\b(?:and|but|because|since|so|due)\b")
_PERSON_TERMS = frozenset(
    extract_terms(
        """wife husband spouse partner girlfriend boyfriend fiancé fiancée ex son daughter child children kid
        baby mother mum mom father dad parent sister brother sibling twin aunt uncle cousin niece nephew
        grandmother grandma grandfather grandpa grandparent grandson granddaughter friend neighbour neighbor
        roommate flatmate colleague coworker manager boss client guest teacher landlord dog cat"""
    )
)
# Words that may occur between a negation or a person and the words that it qualifies.
_LINKING_WORDS = AUXILIARY_VERBS | build_word_set(
    "a an the any in to who also still now longer more yet law mehr plus más più больше"
)


def split_clauses(text: str) -> list[str]:
    return _CLAUSE_BOUNDARY.split(text)


def is_qualified(clause: str, is_statement_word: Callable[[str], bool]) -> bool:
    """Return whether a negation or a person directly precedes a word of the statement in `clause`.

    A negation or a person that is itself a word of the statement does not count.
    """
    follows_qualifier = False
    for word in tokenize_claim(clause):
        if is_statement_word(word.text):
            if follows_qualifier:
                return True
        elif word.kind is TokenKind.NEGATION or not _PERSON_TERMS.isdisjoint(extract_terms(word.text)):
            follows_qualifier = True
        elif not (word.text in _LINKING_WORDS or word.kind is TokenKind.NAME or word.text.endswith("ly")):
            follows_qualifier = False
    return False
