-- An excerpt is a verbatim chunk of a conversation. Its text is stored only in its search document.
-- A withdrawn excerpt has no document, and its row keeps a resent chat or a reindex from storing it again.
CREATE TABLE memory.excerpts (
    excerpt_id uuid PRIMARY KEY,
    -- With the run's key and the agent, it determines excerpt_id. An export identifies an excerpt by it.
    content_key uuid NOT NULL,
    tenant_id text NOT NULL,
    run_id text NOT NULL,
    user_id text,
    project_id text,
    agent_id text,
    owner uuid NOT NULL GENERATED ALWAYS AS (memory.owner_key(
        tenant_id, CASE WHEN user_id IS NULL THEN 'RunExcerpts' ELSE 'UserExcerpts' END, coalesce(user_id, run_id), agent_id
    )) STORED,
    role text NOT NULL CONSTRAINT known_role CHECK (role IN ('user', 'assistant', 'other')),
    speaker text,
    message_index integer NOT NULL,
    turn_digest text,
    -- The excerpts that it is served with: the question that it answers, and the text that frames it.
    context_ids uuid[] NOT NULL,
    is_framed boolean NOT NULL,
    has_instruction_flag boolean NOT NULL,
    -- Set if it reports a change. It is served with each earlier item that is at least this similar to it.
    correction_threshold real,
    may_correct_previous_turn boolean NOT NULL,
    -- For each superseded memory that it states, when that stopped being true.
    outdated_by jsonb NOT NULL DEFAULT '{}',
    is_withdrawn boolean NOT NULL DEFAULT false,
    -- When the first and the latest trace that contain it were received.
    received_at timestamptz NOT NULL,
    renewed_at timestamptz NOT NULL,
    -- No cascade: it would leave the postings behind.
    FOREIGN KEY (tenant_id, run_id) REFERENCES memory.runs
);

CREATE INDEX excerpts_by_message ON memory.excerpts (tenant_id, run_id, message_index, excerpt_id);
CREATE INDEX excerpts_by_tenant ON memory.excerpts (tenant_id, excerpt_id);
CREATE INDEX excerpts_by_arrival ON memory.excerpts (tenant_id, received_at);
CREATE INDEX excerpts_by_age ON memory.excerpts (tenant_id, renewed_at);
CREATE INDEX correcting_excerpts ON memory.excerpts (owner) WHERE correction_threshold IS NOT NULL;

ALTER TABLE memory.excerpts ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY own_or_overseen ON memory.excerpts TO memory_app
    USING (
        tenant_id = (SELECT memory.caller('tenant'))
        AND (owner = ANY (CAST((SELECT memory.caller_owners()) AS uuid[])) OR memory.caller_oversees(project_id))
    );
CREATE POLICY not_being_erased ON memory.excerpts AS RESTRICTIVE TO memory_app
    USING ((SELECT memory.caller('erasing')) IS NULL OR NOT memory.under_erasure(user_id, project_id, run_id, NULL));
GRANT SELECT, INSERT, DELETE,
    UPDATE (project_id, speaker, turn_digest, correction_threshold, outdated_by, is_withdrawn, renewed_at) ON memory.excerpts TO memory_app;

-- A request to forget, and its result. The hashes of its terms filter traces that were received before it.
CREATE TABLE memory.forget_rules (
    rule_id uuid PRIMARY KEY,
    tenant_id text NOT NULL,
    run_id text NOT NULL,
    -- The owner of the requester's excerpts.
    owner uuid NOT NULL,
    requested_at timestamptz NOT NULL,
    term_hashes text[] NOT NULL,
    turn_digest text,
    limited_to_run_id text,
    is_applied boolean NOT NULL DEFAULT false,
    memory_ids uuid[] NOT NULL DEFAULT '{}',
    excerpt_ids uuid[] NOT NULL DEFAULT '{}',
    FOREIGN KEY (tenant_id, run_id) REFERENCES memory.runs ON DELETE CASCADE
);

CREATE INDEX forget_rules_by_owner ON memory.forget_rules (owner, requested_at);
CREATE INDEX forget_rules_by_run ON memory.forget_rules (tenant_id, run_id);

ALTER TABLE memory.forget_rules ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY own_or_follows_run ON memory.forget_rules TO memory_app
    USING (
        tenant_id = (SELECT memory.caller('tenant'))
        AND (
            owner = ANY (CAST((SELECT memory.caller_owners()) AS uuid[]))
            OR (SELECT true FROM memory.runs r WHERE r.tenant_id = forget_rules.tenant_id AND r.run_id = forget_rules.run_id)
        )
    );
-- An overseer reaches a rule through its run, which an erasure hides. This policy hides it from its owner.
CREATE POLICY not_being_erased ON memory.forget_rules AS RESTRICTIVE TO memory_app
    USING ((SELECT memory.caller('erasing')) IS NULL OR NOT memory.under_erasure(memory.caller('user'), NULL, run_id, NULL));
GRANT SELECT, INSERT, UPDATE (is_applied, memory_ids, excerpt_ids) ON memory.forget_rules TO memory_app;

-- Its latest trace ended off the record, so the next one begins so.
ALTER TABLE memory.runs ADD COLUMN is_off_record boolean NOT NULL DEFAULT false;
GRANT UPDATE (is_off_record) ON memory.runs TO memory_app;

ALTER TABLE memory.memories ADD COLUMN pinned boolean NOT NULL DEFAULT false;

-- A search document now belongs to a memory or to an excerpt.
ALTER TABLE memory.documents DROP CONSTRAINT documents_pkey;
ALTER TABLE memory.documents
    ALTER COLUMN memory_id DROP NOT NULL,
    ADD CONSTRAINT one_document_per_memory UNIQUE (memory_id),
    ADD COLUMN excerpt_id uuid CONSTRAINT one_document_per_excerpt UNIQUE REFERENCES memory.excerpts,
    ADD CONSTRAINT of_memory_or_excerpt CHECK ((memory_id IS NULL) <> (excerpt_id IS NULL)),
    -- 0 if it is no candidate for the profile, 1 for a fact about the user, 2 for a preference.
    ADD COLUMN profile_weight real NOT NULL DEFAULT 0,
    -- From 0 to 1: how certain it is that it states a health or safety constraint, or a persistent instruction.
    ADD COLUMN constraint_score real NOT NULL DEFAULT 0,
    ADD COLUMN pinned boolean NOT NULL DEFAULT false,
    -- With `text`, these are what an excerpt's vector is computed from.
    ADD COLUMN question text,
    ADD COLUMN statement text;

DROP INDEX memory.documents_by_owner;
CREATE INDEX documents_by_owner ON memory.documents (owner, in_graph, memory_class)
    INCLUDE (document_id, term_count, audience, tenant_id, memory_id, excerpt_id);
CREATE INDEX profile_candidates ON memory.documents (owner) WHERE profile_weight > 0 OR constraint_score > 0 OR pinned;

-- As functions, these cost nothing in a statement that the first condition of a policy already decides.
CREATE FUNCTION memory.is_excerpt_visible(p_excerpt_id uuid) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM memory.excerpts e WHERE e.excerpt_id = p_excerpt_id);
END
$$;

CREATE POLICY follows_excerpt ON memory.documents TO memory_app
    USING (
        excerpt_id IS NOT NULL AND (SELECT memory.caller('oversight')) IS NOT NULL
        AND tenant_id = (SELECT memory.caller('tenant'))
        AND ((SELECT memory.caller('oversight')) = 'tenant' OR memory.is_excerpt_visible(excerpt_id))
    );
ALTER POLICY not_being_erased ON memory.documents
    USING (
        (SELECT memory.caller('erasing')) IS NULL OR tenant_id <> memory.caller('tenant')
        OR CASE WHEN excerpt_id IS NULL THEN memory.in_sight(memory_id) ELSE memory.is_excerpt_visible(excerpt_id) END
    );

-- The default of traceDays becomes 365, and existing tenants keep 30. The new version makes the next sweep
-- give confirmed memories their longer expiry. The owner of a table is subject to its policies only by FORCE.
ALTER TABLE memory.tenants NO FORCE ROW LEVEL SECURITY;
UPDATE memory.tenants SET settings = '{"traceDays": 30}' || settings, settings_version = settings_version + 1;
ALTER TABLE memory.tenants FORCE ROW LEVEL SECURITY;
