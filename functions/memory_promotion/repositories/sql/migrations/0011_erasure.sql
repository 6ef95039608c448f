-- Once it has completed, an erasure holds only keyed hashes of what it erased.
CREATE TABLE memory.erasures (
    erasure_id uuid PRIMARY KEY,
    tenant_id text NOT NULL,
    kind text NOT NULL CONSTRAINT known_kind CHECK (kind IN ('user', 'project', 'run', 'memories', 'tenant')),
    targets text[],
    target_keys uuid[] NOT NULL,
    -- Set when it is done again after a restore, to its first `cutoff`: what came later stays.
    before timestamptz,
    status text NOT NULL CONSTRAINT known_status CHECK (status IN ('pending', 'completed', 'failed')),
    requested_by text NOT NULL,
    requested_at timestamptz NOT NULL,
    -- The request by the database's clock, which also dates runs.
    cutoff timestamptz NOT NULL,
    completed_at timestamptz,
    counts jsonb,
    -- How far it has got with counting, and with the inbox. Neither removes much, so neither could tell by looking.
    progress jsonb,
    CONSTRAINT receipt_names_nobody CHECK ((status = 'completed') = (targets IS NULL))
);

CREATE INDEX erasures_by_tenant ON memory.erasures (tenant_id, erasure_id);
CREATE INDEX erasures_under_way ON memory.erasures (tenant_id) WHERE targets IS NOT NULL;
CREATE INDEX erasures_by_target ON memory.erasures (tenant_id, (target_keys[1]));

ALTER TABLE memory.erasures ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
-- Every caller's policies depend on it.
CREATE POLICY own_tenant ON memory.erasures FOR SELECT TO memory_app USING (tenant_id = (SELECT memory.caller('tenant')));
CREATE POLICY eraser ON memory.erasures TO memory_app
    USING (tenant_id = (SELECT memory.caller('tenant')) AND memory.caller('eraser') IS NOT NULL);
GRANT SELECT, INSERT, UPDATE (targets, status, completed_at, counts, progress) ON memory.erasures TO memory_app;

-- Keyed hashes of the ids of erased runs, so that a replay of one is turned away.
CREATE TABLE memory.erased_runs (
    tenant_id text NOT NULL,
    run_hash uuid NOT NULL,
    PRIMARY KEY (tenant_id, run_hash)
);

ALTER TABLE memory.erased_runs ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY own_tenant ON memory.erased_runs TO memory_app USING (tenant_id = (SELECT memory.caller('tenant')));
GRANT SELECT, INSERT ON memory.erased_runs TO memory_app;

CREATE FUNCTION memory.under_erasure(of_user text, of_project text, of_run text, of_memory uuid) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM memory.erasures e
        WHERE e.tenant_id = memory.caller('tenant') AND e.targets IS NOT NULL AND CASE e.kind
            WHEN 'user' THEN of_user WHEN 'project' THEN of_project WHEN 'run' THEN of_run
            WHEN 'memories' THEN CAST(of_memory AS text) ELSE ''
        END = ANY (e.targets)
    );
END
$$;

CREATE FUNCTION memory.in_sight(wanted uuid) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM memory.memories m WHERE m.memory_id = wanted);
END
$$;

-- From the commit of its request, only the eraser sees what is being erased. Other tables follow these.
-- memory.enter() sets `erasing` only while the tenant has an erasure under way.
CREATE POLICY not_being_erased ON memory.memories AS RESTRICTIVE TO memory_app
    USING ((SELECT memory.caller('erasing')) IS NULL OR NOT memory.under_erasure(user_id, project_id, origin_run_id, memory_id));
CREATE POLICY not_being_erased ON memory.documents AS RESTRICTIVE FOR SELECT TO memory_app
    USING ((SELECT memory.caller('erasing')) IS NULL OR tenant_id <> memory.caller('tenant') OR memory.in_sight(memory_id));
CREATE POLICY not_being_erased ON memory.runs AS RESTRICTIVE TO memory_app
    USING ((SELECT memory.caller('erasing')) IS NULL OR NOT memory.under_erasure(user_id, project_id, run_id, NULL));
CREATE POLICY not_being_erased ON memory.sightings AS RESTRICTIVE TO memory_app
    USING ((SELECT memory.caller('erasing')) IS NULL OR NOT memory.under_erasure(user_id, project_id, run_id, NULL));
CREATE POLICY not_being_erased ON memory.uses AS RESTRICTIVE TO memory_app
    USING ((SELECT memory.caller('erasing')) IS NULL OR NOT memory.under_erasure(user_id, NULL, run_id, NULL));
CREATE POLICY not_being_erased ON memory.directives AS RESTRICTIVE FOR SELECT TO memory_app
    USING ((SELECT memory.caller('erasing')) IS NULL OR NOT memory.under_erasure(user_id, NULL, NULL, NULL));

CREATE POLICY eraser_only ON memory.memories AS RESTRICTIVE FOR DELETE TO memory_app USING (memory.caller('eraser') IS NOT NULL);
CREATE POLICY eraser_only ON memory.runs AS RESTRICTIVE FOR DELETE TO memory_app USING (memory.caller('eraser') IS NOT NULL);
CREATE POLICY eraser_only ON memory.review_decisions AS RESTRICTIVE FOR DELETE TO memory_app
    USING (memory.caller('eraser') IS NOT NULL);
GRANT DELETE ON memory.memories, memory.runs, memory.review_decisions TO memory_app;
GRANT UPDATE (reason, decided_by) ON memory.review_decisions TO memory_app;
GRANT UPDATE (quote) ON memory.citations TO memory_app;

CREATE INDEX runs_by_project ON memory.runs (tenant_id, project_id, run_id) WHERE project_id IS NOT NULL;
-- A deleted memory has no sightings. These still say which other runs were told its hash.
CREATE INDEX restatements ON memory.gate_results (memory_id) WHERE outcome = 'reconfirmed';
CREATE INDEX decisions_by_decider ON memory.review_decisions (tenant_id, decided_by);
