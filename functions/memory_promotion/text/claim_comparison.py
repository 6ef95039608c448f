"""Detects differences between two statements that rule out equivalence, whatever a model says."""

from memory_promotion.text.claim_tokens import ClaimToken, TokenKind, get_token_keys, tokenize_claim
from memory_promotion.text.identifiers import has_same_identifiers


def can_be_equivalent(first: str, second: str) -> bool:
    """Return False if the numbers, versions, units, identifiers, names or negations differ.

    True does not prove that the statements are equivalent.
    """
    first_tokens = tokenize_claim(first)
    second_tokens = tokenize_claim(second)
    return (
        # The keys are compared in order, since "from 5 to 10" differs from "from 10 to 5".
        all(
            get_token_keys(first_tokens, kind) == get_token_keys(second_tokens, kind)
            for kind in (TokenKind.NUMBER, TokenKind.UNIT, TokenKind.NEGATION)
        )
        and not find_missing_names(first_tokens, second_tokens)
        and not find_missing_names(second_tokens, first_tokens)
        and has_same_identifiers(first, second)
    )


def find_missing_names(tokens: list[ClaimToken], other_tokens: list[ClaimToken]) -> list[ClaimToken]:
    """Return the names and identifiers in `tokens` that are not in `other_tokens`, ignoring case."""
    other_spellings = {
        spelling for other_token in other_tokens for spelling in (other_token.key, other_token.text)
    }
    name_tokens = (token for token in tokens if token.kind in (TokenKind.NAME, TokenKind.IDENTIFIER))
    return [token for token in name_tokens if other_spellings.isdisjoint((token.key, token.text))]
