"""Restores saved memories, policies, preferences, excerpts and settings for an admin."""

import json
from functools import partial

from memory_promotion.domain.change_set import ChangeSet
from memory_promotion.domain.errors import Conflict, InvalidInput
from memory_promotion.domain.identity import Access, Permission, Principal
from memory_promotion.domain.promotion.candidate import Candidate, check_not_future
from memory_promotion.domain.transfer.export_records import Restored, SavedMemory
from memory_promotion.domain.transfer.restore import MemoryRestorer, build_error_result, derive_memory_id
from memory_promotion.repositories.transfer import DirectiveRestoreState, TransferRepository, get_saved_owner
from memory_promotion.schemas.transfer import RestoreReply, RestoreRequest, SavedDirective
from memory_promotion.services.context import directives as context_directives
from memory_promotion.services.ports import CredentialRedactor, Ports
from memory_promotion.services.promotion.gate import redact_candidate
from memory_promotion.services.transaction import (
    commit_with_batch_splitting,
    create_change_set,
    run_transaction,
)
from memory_promotion.services.transfer.excerpt_restore import restore_excerpts
from memory_promotion.services.transfer.settings_restore import restore_settings


def restore_backup(ports: Ports, principal: Principal, request: RestoreRequest) -> RestoreReply:
    access = principal.get_admin_access()
    now = ports.clock()
    # A restore trusts the approvals in `request`, and the admin permission alone does not allow an approval.
    principal.require_permission(Permission.REVIEW)
    for index, memory in enumerate(request.memories):
        memory.check_consistency(f"memories[{index}]")
        check_not_future(max(memory.occurred_at, memory.last_seen_at), now, f"memories[{index}].lastSeenAt")
    for index, excerpt in enumerate(request.excerpts):
        excerpt.check_consistency(f"excerpts[{index}]")
        check_not_future(excerpt.occurred_at, now, f"excerpts[{index}].occurredAt")
        check_not_future(excerpt.renewed_at, now, f"excerpts[{index}].renewedAt")
    settings_results = [restore_settings(ports, access, request.settings)] if request.settings else []
    credential_flags = [_has_credential(memory, ports.credentials) for memory in request.memories]
    clean_memories = [
        memory
        for memory, has_credential in zip(request.memories, credential_flags, strict=True)
        if not has_credential
    ]
    memory_results = iter(
        commit_with_batch_splitting(partial(_restore_memories, ports, access), clean_memories)
    )
    results = [
        build_error_result("credential") if has_credential else next(memory_results)
        for has_credential in credential_flags
    ]
    results += _restore_directives(ports, principal, request.directives)
    return RestoreReply(
        results=results + restore_excerpts(ports, access, request.excerpts) + settings_results
    )


def _restore_memories(ports: Ports, access: Access, memories: list[SavedMemory]) -> list[Restored]:
    if not memories:
        return []
    return run_transaction(ports, access, partial(_build_change_set, ports, access, memories))


def _build_change_set(
    ports: Ports, access: Access, memories: list[SavedMemory]
) -> tuple[ChangeSet, list[Restored]]:
    saved_ids = {
        memory_id
        for memory in memories
        for memory_id in (memory.memory_id, memory.supersedes, memory.superseded_by)
        if memory_id
    }
    derived_ids = {derive_memory_id(access.tenant_id, saved_id) for saved_id in saved_ids}
    inputs = TransferRepository(ports.database, access).load_restore_inputs(memories, saved_ids | derived_ids)
    restorer = MemoryRestorer(
        create_change_set(ports, access, inputs.snapshot),
        existing_ids=inputs.existing_ids,
        erased_ids=inputs.erased_ids,
        runs=inputs.runs,
        reviewer_pseudonyms=inputs.reviewer_pseudonyms,
        actor_pseudonyms=inputs.actor_pseudonyms,
        has_sources=inputs.has_sources,
    )
    results = [restorer.restore_memory(memory) for memory in memories]
    restorer.start_pending_jobs()
    return restorer.changes, results


def _has_credential(memory: SavedMemory, credentials: CredentialRedactor) -> bool:
    candidate = Candidate(
        memory.text,
        get_saved_owner(memory),
        memory.memory_class,
        memory.confidence,
        memory.occurred_at,
        memory.from_service,
        subject=memory.subject,
        predicate=memory.predicate,
        metadata=memory.metadata,
        citations=tuple(memory.citations),
    )
    other_texts = {
        memory.remark,
        *(decision.reason for decision in memory.decisions),
        *(sighting.text for sighting in memory.sightings),
    }
    other_texts |= {quote.text for sighting in memory.sightings for quote in sighting.quotes}
    other_texts |= {
        json.dumps(sighting.other_metadata, ensure_ascii=False)
        for sighting in memory.sightings
        if sighting.other_metadata
    }
    return redact_candidate(candidate, credentials).has_credential or any(
        map(credentials.has_credential, filter(None, other_texts))
    )


def _restore_directives(
    ports: Ports, principal: Principal, directives: list[SavedDirective]
) -> list[Restored]:
    def restore_directive(directive: SavedDirective, state: DirectiveRestoreState) -> Restored:
        if state == "present":
            return Restored(outcome="present")
        if state == "erased":
            return build_error_result("erased")
        try:
            context_directives.put_directive(ports, principal, directive.kind, directive.key, directive)
        except InvalidInput as error:
            if error.reason != "credential":
                raise
            return build_error_result("credential")
        except Conflict:
            return build_error_result("no_room")
        return Restored(outcome="restored")

    if not directives:
        return []
    states = TransferRepository(ports.database, principal.get_admin_access()).load_directive_states(
        directives
    )
    return list(map(restore_directive, directives, states, strict=True))
