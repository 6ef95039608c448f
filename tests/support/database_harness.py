"""Applies the candidates and actions of `gate_harness` to PostgreSQL, through the use cases."""

import json
from uuid import uuid4

from memory_promotion.domain.identity import Access
from memory_promotion.schemas.search import SearchRequest
from memory_promotion.services.promotion.gate import gate_candidates
from memory_promotion.services.promotion.relation_detection import RelationDetector
from memory_promotion.services.review.decisions import commit_decision
from memory_promotion.services.search.queries import search_memories
from tests.support.gate_harness import REVIEWER_ID, make_access, make_candidate


class DatabaseHarness:
    """A new tenant of an `InProcessService`. `connection` has the application role, in autocommit mode."""

    def __init__(self, service, connection):
        self.tenant_id = f"tenant-{uuid4().hex[:12]}"
        self.ports = service.ports
        self.principal = service.make_principal(self.tenant_id)
        self.workflow_access = Access.build_workflow_access(self.tenant_id, REVIEWER_ID)
        self._connection = connection

    def add_memory(self, text="Likes tea", *, actions=(), access=None, **fields):
        """Submit a candidate, apply `actions` to its memory, and return that memory."""
        access = access or make_access(self.tenant_id)
        candidates = [make_candidate(access, text, **fields)]
        detector = RelationDetector(self.ports, candidates, is_background=False)
        [result] = gate_candidates(self.ports, access, candidates, detector)
        for action in actions:
            self.apply_action(action, result.memory_id)
        return self.load_memory(result.memory_id)

    def apply_action(self, action, memory_id):
        return commit_decision(
            self.ports, self.workflow_access, memory_id, lambda memory, _, changes: action(memory, changes)
        )

    def load_memory(self, memory_id):
        return self.apply_action(lambda memory, changes: None, memory_id)

    def search_memory_ids(self, query, **fields):
        request = SearchRequest.model_validate(
            {"query": query, "min_score": 0, "limit": 100} | fields, by_name=True
        )
        return {hit.memory_id for hit in search_memories(self.ports, self.principal, request).items}

    def query_value(self, statement, *parameters, access=None):
        """Return the first value of the result of `statement`. The default `access` is the workflow's."""
        with self._connection.transaction():
            access_json = json.dumps(vars(access or self.workflow_access))
            self._connection.execute("SELECT memory.set_access_context(%s)", [access_json])
            return self._connection.execute(statement, parameters).fetchone()[0]
