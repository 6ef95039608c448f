"""Distinguishes statements that differ only in the case of an identifier, a path or a unit.

`compute_content_hash` ignores case, and the first spelling that an owner stores has that hash. Every other
spelling is a case variant, and is hashed with `hash_case_variant`. So a stored hash never changes.
"""

import hashlib
import json

from memory_promotion.domain.memory import compute_content_hash
from memory_promotion.text.identifiers import get_case_signature


def hash_case_variant(text: str, subject: str | None = None, predicate: str | None = None) -> str:
    """Return a hash that ignores only spacing, a final full stop and the case of prose."""
    signatures = [get_case_signature(" ".join((part or "").split())) for part in (subject, predicate, text)]
    return hashlib.sha256(
        json.dumps([compute_content_hash(text, subject, predicate), signatures]).encode()
    ).hexdigest()


def is_matching_hash(
    expected_hash: str, text: str, subject: str | None = None, predicate: str | None = None
) -> bool:
    """Return whether `expected_hash` is the content hash or the case variant hash of this statement."""
    return any(
        hash_content(text, subject, predicate) == expected_hash
        for hash_content in (compute_content_hash, hash_case_variant)
    )


def has_same_case(first: str | None, second: str | None) -> bool:
    return first == second or get_case_signature(first or "") == get_case_signature(second or "")
