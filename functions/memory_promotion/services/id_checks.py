"""Rejects an id that matches nothing and has leading or trailing whitespace, as after a copy and paste."""

import unicodedata

from memory_promotion.domain.errors import InvalidInput
from memory_promotion.domain.identity import Access
from memory_promotion.domain.privacy.erasure import ErasureKind
from memory_promotion.repositories.privacy.subject_records import SubjectRecordRepository
from memory_promotion.services.ports import Ports


def check_id_padding(
    ports: Ports,
    tenant_id: str,
    kind: ErasureKind,
    target: str | None,
    field: str,
    *,
    include_settings: bool = True,
) -> None:
    """Raise `InvalidInput` if `target` has padding and is not stored with that padding.

    With `include_settings`, a project id that occurs only in the tenant's settings counts as stored.
    """
    if not target or not (padding := _describe_padding(target)):
        return
    # Erasure access also sees an id whose erasure is in progress.
    repository = SubjectRecordRepository(ports.database, Access.build_erasure_access(tenant_id))
    if not repository.has_stored_id(kind, target, include_settings):
        raise InvalidInput(field, f"has {padding}, and no {kind} with that exact id is stored. Remove it")


def _describe_padding(target: str) -> str | None:
    for position, character in (("leading", target[0]), ("trailing", target[-1])):
        if character.isspace() or unicodedata.category(character) == "Cf":
            character_kind = "space" if character.isspace() else "invisible character"
            return f"a {position} {character_kind} (U+{ord(character):04X})"
    return None
