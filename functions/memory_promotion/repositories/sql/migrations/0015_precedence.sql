ALTER TABLE memory.memories
    ADD COLUMN initial_replaced_ids uuid[],
    ADD COLUMN suspended_decision_id uuid,
    ADD COLUMN restated_at timestamptz;

-- An array of objects: the metadata that a run gave with a statement, where it differs from the memory's own.
ALTER TABLE memory.sightings ADD COLUMN other_metadata jsonb NOT NULL DEFAULT '[]';
GRANT UPDATE (other_metadata) ON memory.sightings TO memory_app;

-- The sweep reads these two indexes: see routines/maintenance/repairs.sql.
CREATE INDEX unreviewed_project_episodes ON memory.memories (tenant_id, memory_id)
    WHERE scope = 'Project' AND memory_class = 'Episodic' AND decision_id IS NULL AND classifier_version <> 'outline';
CREATE INDEX suspended_approvals ON memory.memories (tenant_id, memory_id) WHERE suspended_decision_id IS NOT NULL;

-- The owner of a table is subject to its policies only by FORCE.
ALTER TABLE memory.memories NO FORCE ROW LEVEL SECURITY;
ALTER TABLE memory.review_decisions NO FORCE ROW LEVEL SECURITY;
-- ALTER TABLE refuses a table that has deferred checks.
SET CONSTRAINTS ALL IMMEDIATE;
UPDATE memory.memories m SET suspended_decision_id = latest.decision_id
FROM (SELECT DISTINCT ON (d.memory_id) d.* FROM memory.review_decisions d ORDER BY d.memory_id, d.decision_id DESC) latest
WHERE latest.memory_id = m.memory_id AND latest.outcome = 'approved' AND latest.content_hash = m.content_hash
  AND m.decision_id IS NULL AND (latest.kind = 'review' OR m.user_confirmed)
  AND (m.state = 'InReview' AND m.review_reason IN ('failures', 'contradicted') OR m.state = 'Archived' AND m.end_reason = 'review_timeout');
ALTER TABLE memory.review_decisions FORCE ROW LEVEL SECURITY;
ALTER TABLE memory.memories FORCE ROW LEVEL SECURITY;
