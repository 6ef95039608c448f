CREATE TABLE memory.tenants (
    tenant_id text PRIMARY KEY,
    settings jsonb NOT NULL DEFAULT '{}',
    settings_version integer NOT NULL DEFAULT 0,
    -- The version of the settings that the sweep has applied to all stored memories.
    swept_version integer NOT NULL DEFAULT 0,
    digest_sent_on date,
    consents text[] NOT NULL DEFAULT '{}',
    -- Counts changes to its sources, so that a verdict on an older state of them is not stored.
    sources_version integer NOT NULL DEFAULT 0,
    -- Keys the hashes in the audit trail, so that nobody can test a guess against them.
    hash_key uuid NOT NULL DEFAULT gen_random_uuid()
);

ALTER TABLE memory.tenants ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY own_tenant ON memory.tenants TO memory_app
    USING (tenant_id = (SELECT memory.caller('tenant')));
GRANT SELECT, INSERT (tenant_id), UPDATE (settings, settings_version, swept_version, digest_sent_on, consents, sources_version)
    ON memory.tenants TO memory_app;

CREATE TABLE memory.runs (
    tenant_id text NOT NULL,
    run_id text NOT NULL,
    run_key uuid NOT NULL DEFAULT gen_random_uuid(),
    user_id text,
    project_id text,
    version integer NOT NULL DEFAULT 0,
    -- It stated a memory that has been erased, and takes nothing more.
    closed boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant_id, run_id)
);

CREATE INDEX runs_by_user ON memory.runs (tenant_id, user_id, run_id) WHERE user_id IS NOT NULL;

ALTER TABLE memory.runs ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
-- A caller with no user is a service. It reaches a user's run only by naming that run.
CREATE POLICY named_run ON memory.runs TO memory_app
    USING (
        tenant_id = (SELECT memory.caller('tenant'))
        AND (
            (
                run_id = memory.caller('named_run')
                AND (memory.caller('user') IS NULL OR user_id = memory.caller('user'))
                AND (memory.caller('confined') IS NULL OR project_id IS NULL
                     OR project_id = ANY (memory.caller_projects()))
            )
            OR memory.caller_oversees(project_id)
        )
    );
GRANT SELECT, INSERT, UPDATE (version, project_id, closed) ON memory.runs TO memory_app;

CREATE TABLE memory.traces (
    tenant_id text NOT NULL,
    run_id text NOT NULL,
    trace_id uuid NOT NULL,
    digest text NOT NULL,
    trace_ref text NOT NULL,
    inbox_ref text,
    agent_id text,
    actor text NOT NULL,
    from_service boolean NOT NULL,
    attempt_id text,
    turn_count integer NOT NULL,
    turns_digest text NOT NULL,
    served_memory_ids uuid[] NOT NULL,
    received_at timestamptz NOT NULL,
    status text NOT NULL CONSTRAINT known_status CHECK (status IN ('pending', 'completed', 'failed')),
    episode_id uuid,
    PRIMARY KEY (tenant_id, run_id, trace_id),
    FOREIGN KEY (tenant_id, run_id) REFERENCES memory.runs ON DELETE CASCADE
);

ALTER TABLE memory.traces ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
-- Here and below, a row follows its parent through a scalar subquery. The planner may turn EXISTS into
-- a scan of the whole parent table.
CREATE POLICY follows_run ON memory.traces TO memory_app
    USING ((SELECT true FROM memory.runs r WHERE r.tenant_id = traces.tenant_id AND r.run_id = traces.run_id));
GRANT SELECT, INSERT, UPDATE ON memory.traces TO memory_app;

-- What each run was told about each candidate. The rejected rows are the rejection log, and hold no text.
CREATE TABLE memory.gate_results (
    tenant_id text NOT NULL,
    run_id text NOT NULL,
    candidate_key text NOT NULL,
    confirmed boolean NOT NULL,
    result_id uuid NOT NULL,
    agent_id text,
    outcome text NOT NULL,
    memory_id uuid,
    content_hash text,
    reason text,
    gated_at timestamptz NOT NULL,
    CONSTRAINT gated_once_per_run PRIMARY KEY (tenant_id, run_id, candidate_key, confirmed),
    CONSTRAINT rejection_has_reason CHECK (outcome <> 'rejected' OR reason IS NOT NULL),
    FOREIGN KEY (tenant_id, run_id) REFERENCES memory.runs ON DELETE CASCADE
);

CREATE INDEX rejections ON memory.gate_results (tenant_id, result_id) WHERE outcome = 'rejected';

ALTER TABLE memory.gate_results ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY follows_run ON memory.gate_results TO memory_app
    USING ((
        SELECT true FROM memory.runs r
        WHERE r.tenant_id = gate_results.tenant_id AND r.run_id = gate_results.run_id
    ));
GRANT SELECT, INSERT, UPDATE ON memory.gate_results TO memory_app;
