"""Builds a run's erasure filter, and removes the text that it matches from later writes."""

import base64
import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from memory_promotion.domain.excerpts.erasure_filter import ErasureFilter, StatementHashes
from memory_promotion.domain.excerpts.forget_rules import get_term_keys, get_topic_keys
from memory_promotion.domain.excerpts.redaction import clear_text, remove_sentences_and_references
from memory_promotion.domain.memory import Citation
from memory_promotion.domain.promotion.identifying_values import find_identifying_keys, list_value_keys
from memory_promotion.domain.promotion.qualified_clauses import is_qualified, split_clauses
from memory_promotion.domain.promotion.run_claim import Run
from memory_promotion.domain.trace import Turn
from memory_promotion.text.json_escapes import decode_json_escapes
from memory_promotion.text.sentences import split_sentences

# The filter shares a row with the tenant's settings, and the Data API limits a row to 64 KB.
MAX_FILTER_BYTES = 16_000
_HASH_BYTES = 3


class ErasedStatement(NamedTuple):
    """One erased memory, as one run stated it."""

    # The memory's text and the text of the run's sighting. Empty if they are no longer stored.
    texts: list[str]
    quotes: list[str]


def build_erasure_filter(
    run: Run, statements: Sequence[ErasedStatement], user_texts: Iterable[str], retained_keys: frozenset[str]
) -> ErasureFilter:
    """Return the erasure filter of `run`, extended with `statements`.

    `user_texts` are the user messages of the run's stored traces. `retained_keys` are the term keys of its
    retained facts, which do not count as distinctive.
    """
    previous_filter = run.erasure_filter or ErasureFilter()
    if not (previous_filter.is_exhaustive and all(statement.texts for statement in statements)):
        return ErasureFilter(is_exhaustive=False)
    history_sentences = {
        _get_statement_keys(sentence) for text in user_texts for sentence in split_sentences(text)
    }
    hashes_by_terms = {hashes.term_hashes: hashes for hashes in previous_filter.statements}
    quoted_sentences: set[frozenset[str]] = set()
    for statement in statements:
        quotes = {
            _get_statement_keys(sentence) for quote in statement.quotes for sentence in split_sentences(quote)
        }
        quotes.discard(frozenset())
        # A quote may be a part of its sentence.
        containing_sentences = {keys for keys in history_sentences for quote in quotes if quote <= keys}
        quoted_sentences |= quotes | containing_sentences
        for statement_text in statement.texts:
            distinctive_keys = get_topic_keys(statement_text) - retained_keys
            identifying_keys = find_identifying_keys(statement_text, distinctive_keys)
            hashes = StatementHashes(
                term_hashes=_join_hashes(_hash_terms(_get_statement_keys(statement_text), run.run_key)),
                distinctive_hashes=_join_hashes(_hash_terms(distinctive_keys, run.run_key)),
                identifying_hashes=_join_hashes(_hash_terms(identifying_keys, run.run_key)),
                is_in_history=bool(containing_sentences),
            )
            hashes_by_terms.setdefault(hashes.term_hashes, hashes)

    def extend_hashes(hashes: str, sentences: set[frozenset[str]]) -> str:
        return _join_hashes({*hashes.split(), *(_hash_sentence(keys, run.run_key) for keys in sentences)})

    erasure_filter = ErasureFilter(
        statements=[hashes for hashes in hashes_by_terms.values() if hashes.term_hashes],
        quote_hashes=extend_hashes(previous_filter.quote_hashes, quoted_sentences),
        history_hashes=None
        if previous_filter.history_hashes is None
        else extend_hashes(previous_filter.history_hashes, history_sentences),
    )
    if not _is_within_size_limit(erasure_filter):
        erasure_filter = erasure_filter.model_copy(update={"history_hashes": None})
    return erasure_filter if _is_within_size_limit(erasure_filter) else ErasureFilter(is_exhaustive=False)


def remove_erased_text(turns: list[Turn], run: Run | None) -> list[Turn]:
    """Return `turns` without the text that was erased from `run`.

    Empty turns are kept, so that "Forget that" still refers to the same message.
    """
    if not (run and run.erasure_filter):
        return turns
    matcher = ErasedTextMatcher(run.erasure_filter, run.run_key)
    filtered_turns = []
    is_user_turn_in_history = True
    is_response_to_erased_text = False
    for turn in turns:
        if turn.role == "user":
            filtered_turn = remove_sentences_and_references(turn, matcher.is_erased_user_sentence)
            is_response_to_erased_text = filtered_turn.text != turn.text
            is_user_turn_in_history = any(map(matcher.is_in_history, split_sentences(turn.text)))
        else:
            is_erased = matcher.has_erased_term if is_user_turn_in_history else matcher.is_repetition
            filtered_turn = remove_sentences_and_references(turn, is_erased)
            if is_response_to_erased_text and turn.role == "assistant":
                # The assistant's response may paraphrase the erased text, which no hash would match.
                filtered_turn = clear_text(filtered_turn)
        if turn.speaker and matcher.has_erased_term(turn.speaker):
            filtered_turn = filtered_turn.model_copy(update={"speaker": None})
        filtered_turns.append(filtered_turn)
    return filtered_turns


def has_erased_statement(text: str, run: Run) -> bool:
    """Return whether `text` asserts a statement that was erased from `run`."""
    if not run.erasure_filter:
        return False
    return ErasedTextMatcher(run.erasure_filter, run.run_key).has_statement(text)


def has_erased_text(text: str, run: Run) -> bool:
    """Return whether `text`, a quote or an excerpt from before the erasure, contains erased text."""
    if not run.erasure_filter:
        return False
    return ErasedTextMatcher(run.erasure_filter, run.run_key).has_erased_text(text)


def remove_erased_citation_quotes(citations: Iterable[Citation], run: Run) -> list[Citation]:
    return [
        citation.model_copy(update={"quote": None})
        if citation.quote and has_erased_text(citation.quote, run)
        else citation
        for citation in citations
    ]


def remove_erased_metadata(metadata: dict[str, Any], run: Run) -> dict[str, Any]:
    if not run.erasure_filter:
        return metadata
    return ErasedTextMatcher(run.erasure_filter, run.run_key).filter_metadata(metadata)


class ErasedTextMatcher:
    """Matches text against the hashes of an `ErasureFilter`."""

    def __init__(self, erasure_filter: ErasureFilter, run_key: UUID) -> None:
        self._filter = erasure_filter
        self._run_key = run_key
        self._hash_sets = erasure_filter.hash_sets

    def has_erased_text(self, text: str) -> bool:
        return not self._filter.is_exhaustive or any(map(self.has_erased_term, split_sentences(text)))

    def has_erased_term(self, sentence: str) -> bool:
        """Return whether `sentence`, from before the erasure, has erased text.

        This is the broadest match: a single distinctive term of an erased statement is enough.
        """
        term_hashes = self._hash_text_terms(sentence)
        return (
            self._is_quoted(sentence)
            or any(
                distinctive_hashes & term_hashes for distinctive_hashes in self._hash_sets.distinctive_sets
            )
            or any(terms <= term_hashes for terms in self._hash_sets.term_sets)
            or self._has_identifying_value(sentence)
        )

    def has_statement(self, text: str) -> bool:
        return self._is_any_asserted(text, self._hash_sets.term_sets)

    def is_in_history(self, sentence: str) -> bool:
        """Return whether the user sent `sentence` before the erasure, or True if that is not recorded."""
        if self._filter.history_hashes is None:
            return True
        return _hash_sentence(_get_statement_keys(sentence), self._run_key) in self._hash_sets.history_hashes

    def is_erased_user_sentence(self, sentence: str) -> bool:
        """Return whether a sentence of the user must be removed.

        A sentence from after the erasure is a new statement, even if it has erased terms.
        """
        if self.is_in_history(sentence) or self._is_quoted(sentence):
            return self.has_erased_term(sentence)
        return self._is_any_asserted(sentence, self._hash_sets.unlocated_term_sets)

    def is_repetition(self, sentence: str) -> bool:
        """Return whether new output of the assistant or a tool repeats an erased statement.

        The model's context may still contain the erased text.
        """
        term_hashes = self._hash_text_terms(sentence)
        for statement, terms, distinctive_hashes in zip(
            self._filter.statements, self._hash_sets.term_sets, self._hash_sets.distinctive_sets, strict=True
        ):
            # Two terms can co-occur by chance, so two suffice only if the statement has no identifying value.
            min_term_count = 3 if statement.identifying_hashes else 2
            if len(distinctive_hashes & term_hashes) >= max(min_term_count, len(distinctive_hashes) / 2):
                return True
            if not statement.identifying_hashes and terms <= term_hashes:
                return True
        return self._has_identifying_value(sentence)

    def filter_metadata(self, metadata: dict[str, Any]) -> dict[str, Any]:
        """Return `metadata` without the entries that repeat an erased statement.

        The other entries are kept, since searches filter by them.
        """
        return {
            key: value
            for key, value in metadata.items()
            if not self.is_repetition(json.dumps({key: value}, ensure_ascii=False))
        }

    def _has_identifying_value(self, text: str) -> bool:
        if not self._hash_sets.identifying_hashes:
            return False
        value_keys = list_value_keys(decode_json_escapes(text))
        return not self._hash_sets.identifying_hashes.isdisjoint(_hash_terms(value_keys, self._run_key))

    def _is_any_asserted(self, text: str, term_sets: list[frozenset[str]]) -> bool:
        term_hashes = self._hash_text_terms(text)
        return any(terms <= term_hashes and self._is_asserted(text, terms) for terms in term_sets)

    def _is_asserted(self, text: str, terms: frozenset[str]) -> bool:
        """Return whether `text` has all `terms` outside the clauses that satisfy `is_qualified`."""

        def is_statement_word(word: str) -> bool:
            return not terms.isdisjoint(self._hash_text_terms(word))

        clauses = split_clauses(text)
        asserted_clauses = [
            clause
            for clause in clauses
            if not (terms <= self._hash_text_terms(clause) and is_qualified(clause, is_statement_word))
        ]
        return asserted_clauses == clauses or terms <= self._hash_text_terms(" ".join(asserted_clauses))

    def _is_quoted(self, sentence: str) -> bool:
        return _hash_sentence(_get_statement_keys(sentence), self._run_key) in self._hash_sets.quote_hashes

    def _hash_text_terms(self, text: str) -> frozenset[str]:
        return _hash_terms(_get_statement_keys(text), self._run_key)


def _get_statement_keys(text: str) -> frozenset[str]:
    """Return the term keys of `text` without "user", which a model writes where the message has "I"."""
    return get_term_keys(decode_json_escapes(text)) - {"user"}


def _hash_terms(term_keys: Iterable[str], run_key: UUID) -> frozenset[str]:
    return frozenset(_hash_text(term_key, run_key) for term_key in term_keys)


def _hash_sentence(term_keys: frozenset[str], run_key: UUID) -> str:
    return _hash_text(" ".join(sorted(term_keys)), run_key)


def _hash_text(text: str, run_key: UUID) -> str:
    digest = hashlib.blake2s(text.encode(), digest_size=_HASH_BYTES, key=run_key.bytes).digest()
    return base64.b64encode(digest).decode()


def _join_hashes(hashes: Iterable[str]) -> str:
    return " ".join(sorted(hashes))


def _is_within_size_limit(erasure_filter: ErasureFilter) -> bool:
    return len(erasure_filter.model_dump_json()) <= MAX_FILTER_BYTES
