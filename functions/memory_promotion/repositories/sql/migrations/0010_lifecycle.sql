-- What runs have reported of the memories that they used. A run counts once for each.
CREATE TABLE memory.uses (
    tenant_id text NOT NULL,
    memory_id uuid NOT NULL REFERENCES memory.memories ON DELETE CASCADE,
    run_id text NOT NULL,
    user_id text,
    outcome text NOT NULL CONSTRAINT known_outcome CHECK (outcome IN ('success', 'failure')),
    used_at timestamptz NOT NULL,
    CONSTRAINT one_use_per_run PRIMARY KEY (memory_id, run_id)
);

CREATE INDEX uses_by_run ON memory.uses (tenant_id, run_id);

ALTER TABLE memory.uses ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY follows_memory_and_user ON memory.uses TO memory_app
    USING (
        tenant_id = (SELECT m.tenant_id FROM memory.memories m WHERE m.memory_id = uses.memory_id)
        AND (user_id = memory.caller('user') OR run_id = memory.caller('run') OR memory.caller('oversight') = 'tenant'
             OR (SELECT true FROM memory.runs r WHERE r.tenant_id = uses.tenant_id AND r.run_id = uses.run_id))
    );
GRANT SELECT, INSERT, UPDATE (outcome, used_at), DELETE ON memory.uses TO memory_app;

CREATE INDEX memories_by_expiry ON memory.memories (tenant_id, expires_at) WHERE state <> 'Deleted';
CREATE INDEX proposed_skills ON memory.memories (tenant_id, memory_id) WHERE proposal IS NOT NULL;
CREATE INDEX traces_by_age ON memory.traces (tenant_id, received_at);
CREATE UNIQUE INDEX runs_by_key ON memory.runs (run_key);
GRANT DELETE ON memory.traces, memory.gate_results TO memory_app;

-- Every grant and revocation. tenants.consents holds the kinds that are granted now.
CREATE TABLE memory.consent_records (
    tenant_id text NOT NULL,
    decided_at timestamptz NOT NULL,
    kind text NOT NULL CONSTRAINT known_kind CHECK (kind IN ('shared-memory', 'cross-tenant-pattern')),
    granted boolean NOT NULL,
    decided_by text NOT NULL,
    PRIMARY KEY (tenant_id, decided_at, kind)
);

ALTER TABLE memory.consent_records ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY overseen ON memory.consent_records TO memory_app
    USING (tenant_id = (SELECT memory.caller('tenant')) AND memory.caller('oversight') IS NOT NULL);
GRANT SELECT, INSERT ON memory.consent_records TO memory_app;

-- While a memory is promoted and its tenant consents, its search entry belongs to a pool that no tenant owns.
-- The memory's own row never leaves its tenant: this is all that others are shown of it.
ALTER TABLE memory.documents ADD COLUMN shared_as jsonb;

CREATE POLICY pooled ON memory.documents FOR SELECT TO memory_app
    USING (owner = ANY (CAST((SELECT memory.caller('pools')) AS uuid[])));
CREATE POLICY pooled ON memory.postings FOR SELECT TO memory_app
    USING (owner = ANY (CAST((SELECT memory.caller('pools')) AS uuid[])));
GRANT UPDATE (owner) ON memory.postings TO memory_app;
