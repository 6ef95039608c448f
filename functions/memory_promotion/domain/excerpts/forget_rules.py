"""Matches a request to forget against conversation text, stored memories and excerpts."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from memory_promotion.domain.fields import Record
from memory_promotion.text.terms import extract_terms

# Terms are compared by a prefix of this length, so that "allergy" matches "allergic" without a stemmer for
# each language.
TERM_KEY_LENGTH = 6
_MIN_COVERAGE = 0.75
_MIN_FALLBACK_COVERAGE = 0.5
# On the scale of `calibrate_similarity`, where unrelated text has 0.
_MIN_SIMILARITY = 0.25
_MIN_CATEGORY_SIMILARITY = 0.25
_MIN_PARAPHRASE_SIMILARITY = 0.45


def get_term_keys(text: str) -> frozenset[str]:
    """Return the keys by which the terms of `text` are compared.

    Forget rules and erasure filters store hashes of these keys, and stop matching if a key changes.
    """
    return frozenset(term[:TERM_KEY_LENGTH] if term.isalpha() else term for term in extract_terms(text))


_FILLER_KEYS = get_term_keys(
    "user about all any ever just also really said told mentioned information info detail fact thing stuff "
    "not no being been got get need want know think"
)
# Words that relate a user to a value. `get_topic_keys` drops them, so that "Forget that I like coffee" does
# not match "I like tea" by its verb.
_RELATION_KEYS = get_term_keys("like love hate prefer live work use own take called named allergic allergy")


def get_topic_keys(text: str) -> frozenset[str]:
    """Return the term keys that identify the subject of `text`."""
    all_keys = get_term_keys(text) - _FILLER_KEYS
    return all_keys - _RELATION_KEYS or all_keys


class ForgetRule(Record):
    """The stored form of a request. It holds hashes, so that it does not keep what was to be forgotten.

    With no `term_hashes` and no `turn_digest` it matches all text.
    """

    rule_id: UUID
    requested_at: datetime
    term_hashes: frozenset[str] = frozenset()
    turn_digest: str | None = None
    # Set if the rule applies only within this run.
    limited_to_run_id: str | None = None

    @property
    def is_wildcard(self) -> bool:
        return not (self.term_hashes or self.turn_digest)

    def get_coverage(self, term_keys: frozenset[str]) -> float:
        """Return the share of the rule's terms that are among `term_keys`."""
        if not self.term_hashes:
            return float(self.is_wildcard)
        return len(self.term_hashes & hash_term_keys(term_keys, self.rule_id)) / len(self.term_hashes)

    def is_match(self, term_keys: frozenset[str]) -> bool:
        return self.get_coverage(term_keys) >= _MIN_COVERAGE


@dataclass(frozen=True)
class ForgetRequest:
    rule: ForgetRule
    topic: str = ""
    term_keys: frozenset[str] = field(default_factory=frozenset)
    # The user retracts their latest statement, and did not name a topic.
    is_retraction: bool = False
    # The index of the message that made the request. A memory that a later message states is kept. None if
    # the request is limited to its run.
    message_index: int | None = None
    # The request retracts the user's latest stored message. `rule.turn_digest` is None until that message has
    # been looked up.
    is_for_previous_turn: bool = False

    @classmethod
    def from_topic(
        cls, rule_id: UUID, requested_at: datetime, topic: str, *, is_retraction: bool = False
    ) -> ForgetRequest | None:
        """Return a request to forget `topic`, or None if `topic` has no term to match by."""
        term_keys = get_topic_keys(topic)
        if not term_keys:
            return None
        rule = ForgetRule(
            rule_id=rule_id, requested_at=requested_at, term_hashes=hash_term_keys(term_keys, rule_id)
        )
        return cls(rule, topic, term_keys, is_retraction)


class ForgetCandidate(Record):
    """A stored memory or excerpt that shares a term with a request, or is similar to its topic."""

    item_id: UUID
    is_memory: bool
    is_assistant_text: bool
    run_id: str
    matched_term_count: int
    similarity: float


def hash_term_keys(term_keys: frozenset[str], salt: UUID) -> frozenset[str]:
    return frozenset(
        hashlib.blake2s(key.encode(), digest_size=8, key=salt.bytes).hexdigest() for key in term_keys
    )


def select_forget_matches(
    request: ForgetRequest, candidates: list[ForgetCandidate], earlier_rules: Sequence[ForgetRule] = ()
) -> list[ForgetCandidate]:
    """Return the `candidates` that `request` covers.

    A user's statement must have `_MIN_COVERAGE` of the request's terms. If none does, partial matches and
    then similar statements are used as a fallback. Assistant text needs only one matching term if its run has
    a matched statement.

    `earlier_rules` are the rules that have already withdrawn something. If one shares a term with `request`,
    the fallback is skipped, since it would select a different statement. A retraction skips it too.
    """
    if not request.term_keys:
        # The candidates are the turn, the run or the owner that the rule names.
        return candidates

    def has_coverage(candidate: ForgetCandidate, min_coverage: float) -> bool:
        # A retracted sentence or a bare verb was not chosen as a topic, so its terms alone are weak evidence.
        is_similarity_required = (
            request.is_retraction or request.term_keys <= _RELATION_KEYS or min_coverage < _MIN_COVERAGE
        )
        is_similar = candidate.similarity >= _MIN_SIMILARITY or not is_similarity_required
        return is_similar and candidate.matched_term_count >= min_coverage * len(request.term_keys)

    statements = [candidate for candidate in candidates if not candidate.is_assistant_text]
    matches = [candidate for candidate in statements if has_coverage(candidate, _MIN_COVERAGE)]
    is_repeated = any(rule.term_hashes and rule.get_coverage(request.term_keys) > 0 for rule in earlier_rules)
    if not (matches or is_repeated or request.is_retraction):
        partial_matches = [
            candidate for candidate in statements if has_coverage(candidate, _MIN_FALLBACK_COVERAGE)
        ]
        matches = _select_nearest(partial_matches, _MIN_SIMILARITY) or _select_by_similarity(
            request, statements
        )
    matched_run_ids = {candidate.run_id for candidate in matches}
    return matches + [
        candidate
        for candidate in candidates
        if candidate.is_assistant_text
        and (
            has_coverage(candidate, _MIN_COVERAGE)
            or (candidate.matched_term_count and candidate.run_id in matched_run_ids)
        )
    ]


def _select_by_similarity(request: ForgetRequest, statements: list[ForgetCandidate]) -> list[ForgetCandidate]:
    """Return the `statements` that are most similar to the topic of `request`.

    A category, such as "my address", has a lower threshold than a paraphrase of a statement.
    """
    topic_keys = get_term_keys(request.topic) - _FILLER_KEYS
    if topic_keys != request.term_keys:
        # The topic has a relation and a value, so similarity would match another value: "I like coffee" is
        # most similar to "I like tea".
        return []
    is_clause = request.topic.lower().removeprefix("that ").startswith(("i ", "i'"))
    is_category = not is_clause and len(topic_keys) <= 2
    return _select_nearest(
        statements, _MIN_CATEGORY_SIMILARITY if is_category else _MIN_PARAPHRASE_SIMILARITY
    )


def _select_nearest(candidates: list[ForgetCandidate], min_similarity: float) -> list[ForgetCandidate]:
    best_similarity = max((candidate.similarity for candidate in candidates), default=0)
    min_similarity = max(min_similarity, 0.8 * best_similarity)
    return [candidate for candidate in candidates if candidate.similarity >= min_similarity]
