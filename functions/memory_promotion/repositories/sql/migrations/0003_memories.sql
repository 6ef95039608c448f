-- States and classes are text: enum equality is not leakproof, so policies would keep it off the indexes.
CREATE TABLE memory.memories (
    memory_id uuid PRIMARY KEY,
    tenant_id text NOT NULL,
    project_id text,
    user_id text,
    agent_id text,
    scope text NOT NULL,
    owner uuid NOT NULL GENERATED ALWAYS AS (memory.owner_key(
        tenant_id,
        scope,
        CASE scope WHEN 'Run' THEN origin_run_id WHEN 'User' THEN user_id WHEN 'Project' THEN project_id END,
        CASE WHEN scope IN ('Run', 'User') THEN agent_id END
    )) STORED,
    memory_class text,
    state text NOT NULL,
    audience text NOT NULL,
    summary_ref text NOT NULL,
    content_hash text NOT NULL,
    subject text,
    predicate text,
    cardinality text,
    slot text,
    metadata jsonb NOT NULL,
    origin_run_id text NOT NULL,
    origin_attempt_id text,
    evidence_refs text[] NOT NULL,
    evidence_verdict text,
    evidence_version text,
    classifier_version text,
    flags text[] NOT NULL,
    confidence double precision NOT NULL,
    trust_tier text NOT NULL,
    user_confirmed boolean NOT NULL,
    user_said boolean NOT NULL,
    from_service boolean NOT NULL,
    review_approval_id uuid,
    review_reason text,
    review_deadline timestamptz,
    decision_id uuid,
    -- Lets the foreign key below demand that the decision was an approval.
    decision_outcome text NOT NULL GENERATED ALWAYS AS ('approved') STORED,
    reconfirmations integer NOT NULL,
    reinforcements integer NOT NULL,
    failures integer NOT NULL,
    failures_in_a_row integer NOT NULL,
    proposal jsonb,
    supersedes uuid,
    superseded_by uuid,
    end_reason text,
    remark text,
    occurred_at timestamptz NOT NULL,
    last_seen_at timestamptz NOT NULL,
    valid_to timestamptz,
    created_at timestamptz NOT NULL,
    promoted_at timestamptz,
    last_used_at timestamptz,
    renewed_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    version integer NOT NULL,
    CONSTRAINT scope_has_its_id CHECK (CASE scope
        WHEN 'User' THEN user_id IS NOT NULL
        WHEN 'Project' THEN project_id IS NOT NULL
        ELSE scope IN ('Run', 'Tenant', 'Shared')
    END),
    CONSTRAINT promoted_by_decision_or_rule CHECK (
        state NOT IN ('Promoted', 'Reinforced')
        OR decision_id IS NOT NULL
        OR (memory_class IS NOT DISTINCT FROM 'Episodic'
            AND (scope IN ('Run', 'User') OR (scope = 'Project' AND from_service)))
    ),
    CONSTRAINT audience_fits_state CHECK (CASE audience
        WHEN 'scope' THEN state IN ('Promoted', 'Reinforced', 'Superseded')
        WHEN 'contributors' THEN state IN ('EvidenceChecked', 'InReview', 'Superseded')
        WHEN 'run' THEN state = 'Classified'
        ELSE audience = 'nobody'
    END),
    CONSTRAINT superseded_has_an_end CHECK (state <> 'Superseded' OR valid_to IS NOT NULL),
    CONSTRAINT trust_rests_on_evidence CHECK (
        trust_tier = 'AgentObservation' OR (evidence_verdict IS NOT DISTINCT FROM 'supported' AND evidence_refs <> '{}')
    ),
    CONSTRAINT review_has_deadline CHECK (
        (state = 'InReview') = (review_deadline IS NOT NULL AND review_approval_id IS NOT NULL)
    ),
    CONSTRAINT ended_for_a_reason CHECK (
        (state IN ('Superseded', 'Revoked', 'Archived', 'Deleted')) = (end_reason IS NOT NULL)
    )
);

CREATE UNIQUE INDEX one_live_memory_per_content ON memory.memories (owner, content_hash) WHERE end_reason IS NULL;
CREATE INDEX ended_memories_by_content ON memory.memories (owner, content_hash) WHERE end_reason IS NOT NULL;
CREATE INDEX memories_by_tenant ON memory.memories (tenant_id, memory_id);
CREATE INDEX memories_by_owner ON memory.memories (owner, memory_id);
CREATE INDEX values_of_slot ON memory.memories (owner, slot, end_reason) WHERE slot IS NOT NULL;
CREATE INDEX predecessors ON memory.memories (superseded_by) WHERE superseded_by IS NOT NULL;
CREATE INDEX review_queue ON memory.memories (tenant_id, memory_id) WHERE state = 'InReview';
CREATE INDEX memories_by_run ON memory.memories (tenant_id, origin_run_id);

ALTER TABLE memory.memories ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY own_or_overseen ON memory.memories TO memory_app
    USING (
        tenant_id = (SELECT memory.caller('tenant'))
        AND (owner = ANY (CAST((SELECT memory.caller_owners()) AS uuid[])) OR memory.caller_oversees(project_id))
    );
CREATE POLICY contributed_as_oneself ON memory.memories AS RESTRICTIVE FOR INSERT TO memory_app
    WITH CHECK (user_id IS NOT DISTINCT FROM memory.caller('user'));
GRANT SELECT, INSERT, UPDATE ON memory.memories TO memory_app;

CREATE TABLE memory.review_decisions (
    decision_id uuid PRIMARY KEY,
    tenant_id text NOT NULL,
    memory_id uuid NOT NULL REFERENCES memory.memories ON DELETE CASCADE,
    approval_id uuid CONSTRAINT one_decision_per_approval UNIQUE,
    kind text NOT NULL,
    content_hash text NOT NULL,
    decided_by text NOT NULL,
    decided_at timestamptz NOT NULL,
    outcome text NOT NULL CONSTRAINT known_outcome CHECK (outcome IN ('approved', 'rejected')),
    reason text,
    UNIQUE (memory_id, decision_id, content_hash, outcome)
);

ALTER TABLE memory.memories ADD CONSTRAINT decision_is_bound_to_hash
    FOREIGN KEY (memory_id, decision_id, content_hash, decision_outcome)
    REFERENCES memory.review_decisions (memory_id, decision_id, content_hash, outcome)
    DEFERRABLE INITIALLY DEFERRED;

ALTER TABLE memory.review_decisions ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY follows_memory ON memory.review_decisions TO memory_app
    USING (tenant_id = (SELECT m.tenant_id FROM memory.memories m WHERE m.memory_id = review_decisions.memory_id));
GRANT SELECT, INSERT ON memory.review_decisions TO memory_app;

CREATE TABLE memory.sightings (
    tenant_id text NOT NULL,
    memory_id uuid NOT NULL REFERENCES memory.memories ON DELETE CASCADE,
    run_id text NOT NULL,
    user_id text,
    project_id text,
    agent_id text,
    actor text NOT NULL,
    wording_ref text NOT NULL,
    same_words boolean NOT NULL,
    quotes jsonb NOT NULL,
    occurred_at timestamptz NOT NULL,
    CONSTRAINT one_sighting_per_run PRIMARY KEY (memory_id, run_id)
);

CREATE INDEX sightings_by_run ON memory.sightings (tenant_id, run_id);
CREATE INDEX sightings_by_user ON memory.sightings (tenant_id, user_id, memory_id) WHERE user_id IS NOT NULL;

ALTER TABLE memory.sightings ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
-- A project's members share its memories, but not who else has stated them.
CREATE POLICY follows_memory_and_user ON memory.sightings TO memory_app
    USING (
        tenant_id = (SELECT m.tenant_id FROM memory.memories m WHERE m.memory_id = sightings.memory_id)
        AND (user_id IS NULL OR user_id = memory.caller('user') OR run_id = memory.caller('run')
             OR memory.caller('oversight') IS NOT NULL)
    );
CREATE POLICY contributed_as_oneself ON memory.sightings AS RESTRICTIVE FOR INSERT TO memory_app
    WITH CHECK (user_id IS NOT DISTINCT FROM memory.caller('user'));
GRANT SELECT, INSERT, DELETE ON memory.sightings TO memory_app;

-- No foreign key: the trail outlives its memory. The application can add to it, and nothing else.
CREATE TABLE memory.audit_records (
    tenant_id text NOT NULL,
    memory_id uuid NOT NULL,
    version integer NOT NULL,
    action text NOT NULL,
    from_state text NOT NULL,
    to_state text NOT NULL,
    reason text,
    actor text NOT NULL,
    at timestamptz NOT NULL,
    recorded_at timestamptz NOT NULL,
    seal bytea NOT NULL,
    PRIMARY KEY (memory_id, version)
);

CREATE INDEX audit_in_order ON memory.audit_records (tenant_id, recorded_at);

ALTER TABLE memory.audit_records ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY follows_memory ON memory.audit_records TO memory_app
    USING (
        tenant_id = (SELECT memory.caller('tenant'))
        AND ((SELECT memory.caller('oversight')) = 'tenant'
             OR (SELECT true FROM memory.memories m WHERE m.memory_id = audit_records.memory_id))
    );
GRANT SELECT, INSERT ON memory.audit_records TO memory_app;
