-- Reads and writes the data for `memprom import --restore`, as the tenant's admin and subject to row-level security.

CREATE OR REPLACE FUNCTION memory.is_user_erased_since(p_user_id text, p_since timestamptz) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM memory.erasures e WHERE e.tenant_id = memory.caller('tenant') AND e.requested_at > p_since
          AND e.target_keys[1] = ANY (
              ARRAY[memory.compute_target_key('user', p_user_id), memory.compute_target_key('tenant', '')]
          )
    );
END
$$;

-- Create each of `runs` that is neither stored nor erased.
-- Return the tenant's settings, then one tagged row per stored record that affects the restore.
CREATE OR REPLACE FUNCTION memory.load_restore_inputs(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_tenant_id text := access ->> 'tenant_id';
    v_memory_ids uuid[] := memory.parse_uuid_array(arguments -> 'ids');
    v_exported_run memory.runs;
    v_stored_run memory.runs;
BEGIN
    PERFORM memory.set_writer_context(access), memory.require_embedding_space(NULL);
    RETURN NEXT memory.get_tenant_settings()
        || jsonb_build_object('has_sources', EXISTS (SELECT FROM memory.sources s WHERE s.tenant_id = v_tenant_id));

    -- Insert in run_id order, so that two restores cannot deadlock.
    FOR v_exported_run IN
        SELECT * FROM jsonb_populate_recordset(CAST(NULL AS memory.runs), arguments -> 'runs') r ORDER BY r.run_id
    LOOP
        SELECT * INTO v_stored_run FROM memory.runs r
        WHERE r.tenant_id = v_tenant_id AND r.run_id = v_exported_run.run_id;
        IF NOT FOUND THEN
            CONTINUE WHEN memory.insert_tombstone_if_erased(
                v_exported_run.run_id, v_exported_run.user_id, v_exported_run.project_id, v_exported_run.created_at
            );
            INSERT INTO memory.runs (tenant_id, run_id, user_id, project_id, created_at)
            VALUES (
                v_tenant_id, v_exported_run.run_id, v_exported_run.user_id, v_exported_run.project_id,
                least(v_exported_run.created_at, now())
            ) ON CONFLICT DO NOTHING;
            SELECT * INTO v_stored_run FROM memory.runs r
            WHERE r.tenant_id = v_tenant_id AND r.run_id = v_exported_run.run_id;
        END IF;
        IF NOT v_stored_run.closed THEN
            RETURN NEXT jsonb_build_object('run', to_jsonb(v_stored_run) - ARRAY['tenant_id', 'closed', 'created_at']);
        END IF;
    END LOOP;

    RETURN QUERY
    WITH input_memories AS MATERIALIZED (
        SELECT g.*, memory.owner_key(v_tenant_id, g.scope, g.scope_id, g.agent_id) AS owner
        FROM jsonb_to_recordset(arguments -> 'memories')
            AS g(scope text, scope_id text, agent_id text, content_hash text, slot text, created_at timestamptz)
    )
    SELECT jsonb_build_object('held', m.memory_id) FROM memory.memories m WHERE m.memory_id = ANY (v_memory_ids)
    UNION ALL
    -- Audit records outlive their memory, and an erasure hides a memory as soon as it is requested.
    SELECT jsonb_build_object('erased', a.memory_id) FROM memory.audit_records a
    WHERE a.memory_id = ANY (v_memory_ids) AND a.version = 1 AND NOT memory.in_sight(a.memory_id)
    UNION ALL
    SELECT jsonb_build_object('erased', id) FROM memory.erasures e, unnest(e.target_keys) id
    WHERE e.tenant_id = v_tenant_id AND e.kind = 'memories' AND id = ANY (v_memory_ids)
    UNION ALL
    SELECT jsonb_build_object('known', to_jsonb(m)) FROM input_memories g, LATERAL (
        (
            SELECT * FROM memory.memories m
            WHERE m.owner = g.owner AND m.content_hash = g.content_hash AND m.end_reason IS NULL
        )
        UNION ALL
        (
            SELECT * FROM memory.memories m
            WHERE m.owner = g.owner AND m.content_hash = g.content_hash AND m.end_reason IS NOT NULL
            ORDER BY m.created_at = g.created_at DESC, m.memory_id DESC LIMIT 1
        )
    ) m
    UNION ALL
    SELECT conflict_row
    FROM (SELECT DISTINCT owner, slot FROM input_memories WHERE slot IS NOT NULL) g,
        memory.list_conflicting_memories(g.owner, g.slot, NULL, NULL) conflict_row
    UNION ALL
    SELECT jsonb_build_object('pseudonym', ARRAY[d.decision_id, memory.compute_target_key('actor', d.decided_by)])
    FROM jsonb_populate_recordset(CAST(NULL AS memory.review_decisions), arguments -> 'decisions') d
    WHERE memory.is_user_erased_since(d.decided_by, d.decided_at)
    UNION ALL
    SELECT jsonb_build_object(
        'erased_actor', to_jsonb(a) || jsonb_build_object('pseudonym', memory.compute_target_key('actor', a.actor))
    )
    FROM jsonb_to_recordset(coalesce(arguments -> 'actors', '[]')) AS a(actor text, run_id text, created_at timestamptz)
    WHERE memory.is_user_erased_since(a.actor, a.created_at);
END
$$;

-- Insert restored memories and sightings, as part of a commit.
-- Row-level security requires each row's `user_id` to be the caller's, so this sets `memory.user` for each contributor.
CREATE OR REPLACE FUNCTION memory.insert_restored_memories(p_new_memories jsonb, p_sightings jsonb, p_uses jsonb)
RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    v_tenant_id text := memory.caller('tenant');
    v_user_id text;
    v_payload jsonb;
BEGIN
    -- Fail if an erasure has closed or deleted a run since load_restore_inputs() claimed it.
    IF EXISTS (
        SELECT FROM jsonb_array_elements(p_sightings || coalesce(p_uses, '[]')) part
        WHERE (
            SELECT NOT r.closed FROM memory.runs r WHERE r.tenant_id = v_tenant_id AND r.run_id = part ->> 'run_id'
        ) IS NOT true
    ) THEN
        RAISE serialization_failure;
    END IF;
    FOR v_user_id, v_payload IN
        SELECT m ->> 'user_id', jsonb_agg(m) FROM jsonb_array_elements(p_new_memories) m GROUP BY 1 ORDER BY 1
    LOOP
        PERFORM set_config('memory.user', coalesce(v_user_id, ''), true);
        PERFORM memory.insert_memories(v_payload);
    END LOOP;
    FOR v_payload IN SELECT m FROM jsonb_array_elements(p_new_memories) m WHERE m -> 'proposal' <> 'null' LOOP
        UPDATE memory.memories m SET proposal = v_payload -> 'proposal'
        WHERE m.memory_id = CAST(v_payload ->> 'memory_id' AS uuid);
    END LOOP;
    FOR v_user_id, v_payload IN
        SELECT s ->> 'user_id', jsonb_agg(s) FROM jsonb_array_elements(p_sightings) s GROUP BY 1
    LOOP
        PERFORM set_config('memory.user', coalesce(v_user_id, ''), true);
        INSERT INTO memory.sightings (
            tenant_id, memory_id, run_id, user_id, project_id, agent_id, actor, wording_ref, same_words, quotes,
            occurred_at, memory_class, confidence, user_confirmed, pinned, other_metadata
        )
        SELECT v_tenant_id, memory_id, run_id, user_id, project_id, agent_id, actor, wording_ref, same_words, quotes,
               occurred_at, memory_class, confidence, user_confirmed, pinned, coalesce(other_metadata, '[]')
        FROM jsonb_populate_recordset(CAST(NULL AS memory.sightings), v_payload);
    END LOOP;
    PERFORM set_config('memory.user', '', true);
    RETURN true;
END
$$;

-- Return the tenant's settings, and whether the tenant has any run.
CREATE OR REPLACE FUNCTION memory.load_restorable_settings(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN NEXT memory.get_tenant_settings() || jsonb_build_object(
        'has_runs', EXISTS (SELECT FROM memory.runs r WHERE r.tenant_id = access ->> 'tenant_id')
    );
END
$$;

-- Return a state for each of `directives`, in order: 'present' if its key is stored, 'erased' if its user or tenant was
-- erased after its `updated_at`, and otherwise 'absent'.
CREATE OR REPLACE FUNCTION memory.get_directive_restore_states(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_directive memory.directives;
BEGIN
    FOR v_directive IN
        SELECT * FROM jsonb_populate_recordset(CAST(NULL AS memory.directives), arguments -> 'directives')
    LOOP
        access := access || jsonb_build_object('user_id', v_directive.user_id, 'agent_id', v_directive.agent_id);
        PERFORM memory.set_access_context(access);
        RETURN NEXT to_jsonb(CAST(CASE
            WHEN EXISTS (
                SELECT FROM memory.list_exact_scope_directives(access, v_directive.kind) d WHERE d.key = v_directive.key
            ) THEN 'present'
            WHEN memory.is_user_erased_since(v_directive.user_id, v_directive.updated_at) THEN 'erased'
            ELSE 'absent'
        END AS text));
    END LOOP;
END
$$;
