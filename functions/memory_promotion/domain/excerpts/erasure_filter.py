"""The hashes that a run stores of its erased memories. The client imports this module."""

from functools import cached_property
from typing import NamedTuple

from pydantic import ConfigDict, Field

from memory_promotion.domain.fields import Record

# Hashes keyed with the run's `run_key`, sorted and separated by spaces.
type HashList = str


class StatementHashes(Record):
    """The hashes of one erased statement."""

    term_hashes: HashList
    # The terms that identify the statement. Excludes common verbs, and terms of the run's retained facts.
    distinctive_hashes: HashList
    # The statement's names, numbers and rare words. Any one of them reveals the statement.
    identifying_hashes: HashList = ""
    # Whether a stored trace has the sentence that the statement quotes. If so, a user sentence that is not in
    # `history_hashes` is a new statement.
    is_in_history: bool


class HashSets(NamedTuple):
    """The hash lists of an `ErasureFilter`, parsed into sets."""

    # `term_sets` and `distinctive_sets` each have one set per statement.
    term_sets: list[frozenset[str]]
    distinctive_sets: list[frozenset[str]]
    # The term sets of the statements whose quoted sentence was not found in a stored trace.
    unlocated_term_sets: list[frozenset[str]]
    identifying_hashes: frozenset[str]
    quote_hashes: frozenset[str]
    history_hashes: frozenset[str]


class ErasureFilter(Record):
    """Recognises erased text when it is sent again under the same run id."""

    # Immutable, because `hash_sets` is cached.
    model_config = ConfigDict(frozen=True)

    # If false, some erased text cannot be recognised, and the run stays closed.
    is_exhaustive: bool = True
    statements: list[StatementHashes] = Field(default_factory=list)
    # The sentences that erased memories quoted.
    quote_hashes: HashList = ""
    # All user sentences that the run had sent by its latest erasure. None if they exceeded MAX_FILTER_BYTES.
    history_hashes: HashList | None = ""

    @cached_property
    def hash_sets(self) -> HashSets:
        """Parse the hash lists once. A batch matches many texts against one filter."""
        statements = self.statements
        return HashSets(
            term_sets=[_parse_hashes(statement.term_hashes) for statement in statements],
            distinctive_sets=[_parse_hashes(statement.distinctive_hashes) for statement in statements],
            unlocated_term_sets=[
                _parse_hashes(statement.term_hashes)
                for statement in statements
                if not statement.is_in_history
            ],
            identifying_hashes=frozenset(
                key_hash for statement in statements for key_hash in statement.identifying_hashes.split()
            ),
            quote_hashes=_parse_hashes(self.quote_hashes),
            history_hashes=_parse_hashes(self.history_hashes or ""),
        )


def _parse_hashes(hashes: HashList) -> frozenset[str]:
    return frozenset(hashes.split())
