-- The earlier traces of its run that this trace continues or edits. Their failure does not fail the run.
ALTER TABLE memory.traces ADD COLUMN replaced_trace_ids uuid[] NOT NULL DEFAULT '{}';

-- A stored run keeps its status: any later trace that was no shorter has replaced a failed one.
ALTER TABLE memory.traces NO FORCE ROW LEVEL SECURITY;
UPDATE memory.traces later SET replaced_trace_ids = ARRAY(
    SELECT t.trace_id FROM memory.traces t
    WHERE t.tenant_id = later.tenant_id AND t.run_id = later.run_id AND t.status = 'failed'
      AND (t.agent_id, t.attempt_id) IS NOT DISTINCT FROM (later.agent_id, later.attempt_id)
      AND t.turn_count <= later.turn_count AND t.received_at <= later.received_at
)
WHERE later.status = 'completed' AND (later.tenant_id, later.run_id) IN (SELECT tenant_id, run_id FROM memory.traces WHERE status = 'failed');
ALTER TABLE memory.traces FORCE ROW LEVEL SECURITY;

CREATE INDEX filtered_runs ON memory.runs (tenant_id, user_id) WHERE erasure_filter IS NOT NULL;
CREATE INDEX excerpts_of_named_users ON memory.excerpts (tenant_id, run_id) WHERE role = 'user' AND speaker IS NOT NULL;
