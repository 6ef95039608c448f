"""Searches for reviewers. They cover every owner and state, so their results must never enter a prompt."""

from memory_promotion.domain.identity import Principal
from memory_promotion.domain.memory import Owner, Scope
from memory_promotion.domain.promotion.candidate import Candidate
from memory_promotion.domain.search import diagnostics
from memory_promotion.repositories.search.queries import SearchRepository
from memory_promotion.schemas.search import (
    ExplainedMemory,
    ExplainedRejection,
    FindRequest,
    Matches,
    SearchRequest,
    WhyNot,
    WhyNotRequest,
)
from memory_promotion.services.ports import Ports
from memory_promotion.services.promotion.gate import redact_candidate
from memory_promotion.services.search.queries import prepare_query


def find_memories(ports: Ports, principal: Principal, request: FindRequest) -> Matches:
    repository = SearchRepository(ports.database, principal.get_reviewer_access())
    query = prepare_query(ports, SearchRequest(query=request.query, limit=request.limit))
    return Matches(items=repository.find_memories(query, request), degraded=query.is_degraded)


def explain_missing_memory(ports: Ports, principal: Principal, request: WhyNotRequest) -> WhyNot:
    repository = SearchRepository(ports.database, principal.get_reviewer_access())
    query = prepare_query(ports, SearchRequest(query=request.query, limit=request.limit))
    visible_owners = diagnostics.get_visible_owners(
        request.user_id, request.project_id, request.agent_id, request.run_id
    )
    now = ports.clock()
    candidate = Candidate(request.query, Owner(Scope.TENANT, None, None), None, 0, now, from_service=False)
    redacted_candidate = redact_candidate(candidate, ports.credentials)
    candidate_keys = diagnostics.build_candidate_keys(redacted_candidate, visible_owners)
    matches, rejections = repository.load_diagnostics(
        query, request, candidate_keys, diagnostics.MAX_OTHER_OWNER_MATCHES
    )

    explained_memories = []
    for memory, is_owner_visible, is_contributor in matches:
        cause, message = diagnostics.explain_visibility(memory, is_owner_visible, is_contributor, now)
        explained_memories.append(ExplainedMemory(**dict(memory), cause=cause, why=message))

    same_text_rejections = [row for row in rejections if row.has_same_text]
    explained_rejections = [
        ExplainedRejection(
            **dict(rejection), same_text=has_same_text, why=diagnostics.REJECTION_MESSAGES[rejection.reason]
        )
        for rejection, has_same_text in same_text_rejections or rejections
    ]
    return WhyNot(items=explained_memories, rejections=explained_rejections, degraded=query.is_degraded)
