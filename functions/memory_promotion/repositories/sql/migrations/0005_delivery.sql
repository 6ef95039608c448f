-- The only two tables that the cross-tenant role can touch. Neither holds text or a user's id.

-- An event stays here from its commit until the bus has taken it.
CREATE TABLE memory.outbox (
    event_id uuid PRIMARY KEY,
    tenant_id text NOT NULL,
    writer text NOT NULL,
    name text NOT NULL,
    detail jsonb NOT NULL,
    created_at timestamptz NOT NULL
);

ALTER TABLE memory.outbox ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY own_events ON memory.outbox TO memory_app
    USING (tenant_id = (SELECT memory.caller('tenant')) AND writer = (SELECT memory.caller('writer')));
CREATE POLICY relay ON memory.outbox TO memory_jobs USING (true);
GRANT SELECT, INSERT, DELETE ON memory.outbox TO memory_app;
GRANT SELECT, DELETE ON memory.outbox TO memory_jobs;

-- Work that the workflow owes: a trace to process, candidates to classify, a review to wait for.
-- A finished job stays only until its waiting execution has been woken.
CREATE TABLE memory.jobs (
    job_id uuid PRIMARY KEY,
    tenant_id text NOT NULL,
    run_id text GENERATED ALWAYS AS (workflow_input ->> 'runId') STORED,
    memory_id uuid GENERATED ALWAYS AS (CAST(workflow_input ->> 'memoryId' AS uuid)) STORED,
    workflow_input jsonb NOT NULL,
    due_at timestamptz NOT NULL,
    deadline timestamptz,
    attempts integer NOT NULL,
    execution_arn text,
    task_token text,
    finished boolean NOT NULL
);

CREATE INDEX due_jobs ON memory.jobs (due_at);
CREATE INDEX jobs_by_run ON memory.jobs (tenant_id, run_id) WHERE run_id IS NOT NULL;

ALTER TABLE memory.jobs ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY follows_memory_or_run ON memory.jobs TO memory_app
    USING (
        tenant_id = (SELECT memory.caller('tenant'))
        AND (
            (SELECT true FROM memory.memories m WHERE m.memory_id = jobs.memory_id)
            OR (memory_id IS NULL AND run_id IS NULL AND memory.caller('oversight') IS NOT NULL)
            OR (SELECT true FROM memory.runs r WHERE r.tenant_id = jobs.tenant_id AND r.run_id = jobs.run_id)
        )
    );
CREATE POLICY reconciler ON memory.jobs TO memory_jobs USING (true);
GRANT SELECT, INSERT, UPDATE, DELETE ON memory.jobs TO memory_app;
GRANT SELECT, UPDATE (due_at, attempts), DELETE ON memory.jobs TO memory_jobs;
