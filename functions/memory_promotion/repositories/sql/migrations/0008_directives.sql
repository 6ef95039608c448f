-- Policies and preferences. They are not searched: every one that applies goes into every prompt.
CREATE TABLE memory.directives (
    tenant_id text NOT NULL,
    user_id text,
    agent_id text,
    owner uuid NOT NULL GENERATED ALWAYS AS (CASE
        WHEN user_id IS NULL THEN memory.owner_key(tenant_id, 'Tenant', NULL, NULL)
        ELSE memory.owner_key(tenant_id, 'User', user_id, agent_id)
    END) STORED,
    -- Orders a list, and stays when the text is replaced.
    directive_id uuid PRIMARY KEY,
    kind text NOT NULL CONSTRAINT known_kind CHECK (kind IN ('policy', 'preference')),
    key text NOT NULL,
    text text NOT NULL,
    flags text[] NOT NULL,
    updated_by text NOT NULL,
    updated_at timestamptz NOT NULL,
    CONSTRAINT one_text_per_key UNIQUE NULLS NOT DISTINCT (owner, kind, agent_id, key)
);

CREATE INDEX directives_by_tenant ON memory.directives (tenant_id, kind, directive_id);
CREATE INDEX directives_by_user ON memory.directives (tenant_id, user_id) WHERE user_id IS NOT NULL;

ALTER TABLE memory.directives ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY applies_to_caller ON memory.directives FOR SELECT TO memory_app
    USING (tenant_id = (SELECT memory.caller('tenant')) AND owner = ANY (CAST((SELECT memory.caller_owners()) AS uuid[])));
CREATE POLICY own_preference_or_overseen ON memory.directives TO memory_app
    USING (
        tenant_id = (SELECT memory.caller('tenant'))
        AND (
            (SELECT memory.caller('oversight')) = 'tenant'
            OR (kind = 'preference' AND user_id IS NOT NULL AND owner = ANY (CAST((SELECT memory.caller_owners()) AS uuid[])))
        )
    );
GRANT SELECT, INSERT, UPDATE (text, flags, updated_by, updated_at), DELETE ON memory.directives TO memory_app;

-- Finds what was said in an episode's run and has been corrected since.
CREATE INDEX corrected_memories_by_run ON memory.memories (tenant_id, origin_run_id)
    WHERE end_reason IN ('superseded', 'revoked', 'contradicted');
