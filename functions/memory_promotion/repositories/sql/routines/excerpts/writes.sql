-- Stores excerpts, and deletes them with their traces. withdrawal.sql withdraws them.

-- Return the caller's excerpt owners. This is PL/pgSQL because a SQL function would be inlined, and under row-level
-- security a condition that contains COALESCE cannot use an index.
CREATE OR REPLACE FUNCTION memory.get_excerpt_owners() RETURNS uuid[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN CAST(coalesce(memory.caller('excerpt_owners'), '{}') AS uuid[]);
END
$$;

-- Return the owner of the excerpts and forget rules that the caller's run writes.
CREATE OR REPLACE FUNCTION memory.get_run_excerpt_owner(access jsonb) RETURNS uuid
LANGUAGE sql STABLE AS $$
    SELECT memory.owner_key(
        access ->> 'tenant_id', CASE WHEN access ->> 'user_id' IS NULL THEN 'RunExcerpts' ELSE 'UserExcerpts' END,
        coalesce(access ->> 'user_id', access ->> 'run_id'), access ->> 'agent_id'
    )
$$;

CREATE OR REPLACE FUNCTION memory.has_excerpts_enabled(p_settings jsonb, p_project_id text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(p_settings -> 'projects' -> p_project_id -> 'excerpts', p_settings -> 'excerpts', 'true') = 'true'
$$;

-- Return the inputs for creating the excerpts of the trace received at `received_at`: the tenant's settings, the forget
-- rules that apply to the trace, and the first 500 characters of each memory in `served_memory_ids`.
CREATE OR REPLACE FUNCTION memory.load_excerpt_inputs(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN NEXT memory.get_tenant_settings() || jsonb_build_object('has_excerpts', EXISTS (
        SELECT FROM memory.excerpts e WHERE e.tenant_id = access ->> 'tenant_id' AND e.run_id = access ->> 'run_id'
    ), 'applied_rule_ids', ARRAY(
        SELECT f.rule_id FROM memory.forget_rules f
        WHERE f.tenant_id = access ->> 'tenant_id' AND f.run_id = access ->> 'run_id' AND f.is_applied
        ORDER BY f.requested_at DESC LIMIT 1000
    ));
    RETURN QUERY
    SELECT jsonb_build_object('forget_rule', to_jsonb(f) - 'memory_ids' - 'excerpt_ids') FROM memory.forget_rules f
    WHERE f.owner = ANY (memory.get_excerpt_owners())
      AND f.requested_at >= CAST(arguments ->> 'received_at' AS timestamptz)
    UNION
    -- A rule for the whole run ("Don't store this conversation") also covers the run's later traces.
    SELECT jsonb_build_object('forget_rule', to_jsonb(f) - 'memory_ids' - 'excerpt_ids') FROM memory.forget_rules f
    WHERE f.tenant_id = access ->> 'tenant_id' AND f.run_id = access ->> 'run_id' AND f.limited_to_run_id = f.run_id
      AND f.turn_digest IS NULL;
    -- A rule that predates this trace still covers the turns that the run had sent before the request.
    RETURN QUERY
    SELECT jsonb_build_object(
        'prefix_rule', to_jsonb(prefix) || jsonb_build_object('rule', to_jsonb(f) - 'memory_ids' - 'excerpt_ids')
    )
    FROM memory.forget_rules f, LATERAL (
        SELECT t.turn_count, t.turns_digest FROM memory.traces t
        WHERE t.tenant_id = access ->> 'tenant_id' AND t.run_id = access ->> 'run_id'
          AND t.received_at <= f.requested_at
          AND t.agent_id IS NOT DISTINCT FROM access ->> 'agent_id'
        ORDER BY t.received_at DESC, t.turn_count DESC LIMIT 1
    ) prefix
    WHERE f.owner = ANY (memory.get_excerpt_owners())
      AND f.requested_at < CAST(arguments ->> 'received_at' AS timestamptz)
      AND f.requested_at >= (
          SELECT min(t.received_at) FROM memory.traces t
          WHERE t.tenant_id = access ->> 'tenant_id' AND t.run_id = access ->> 'run_id'
      );
    RETURN QUERY
    SELECT jsonb_build_object('served_text', left(d.text, 500)) FROM memory.documents d
    WHERE d.memory_id = ANY (memory.parse_uuid_array(arguments -> 'served_memory_ids'));
END
$$;

-- Set `renewed_at` of `excerpt_ids` to `received_at`, which extends their retention when a later trace contains them
-- again. Return the ids that are not stored.
CREATE OR REPLACE FUNCTION memory.renew_excerpts(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_excerpt_ids uuid[] := memory.parse_uuid_array(arguments -> 'excerpt_ids');
    v_received_at timestamptz := arguments ->> 'received_at';
BEGIN
    PERFORM memory.set_access_context(access);
    -- Skip locked rows: another transaction is renewing or withdrawing them, and waiting could deadlock.
    UPDATE memory.excerpts SET renewed_at = v_received_at WHERE excerpt_id = ANY (ARRAY(
        SELECT e.excerpt_id FROM memory.excerpts e
        WHERE e.excerpt_id = ANY (v_excerpt_ids) AND e.renewed_at < v_received_at
        FOR NO KEY UPDATE SKIP LOCKED
    ));
    RETURN QUERY
    SELECT to_jsonb(missing.excerpt_id) FROM (
        SELECT unnest(v_excerpt_ids)
        EXCEPT SELECT e.excerpt_id FROM memory.excerpts e WHERE e.excerpt_id = ANY (v_excerpt_ids)
    ) missing(excerpt_id);
END
$$;

-- Insert a batch of excerpts with their documents and postings, as part of a commit.
-- The excerpts of one turn share a position (`place`), and each turn takes the next position of its run.
CREATE OR REPLACE FUNCTION memory.insert_excerpts(access jsonb, p_batch jsonb) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    v_tenant_id text := access ->> 'tenant_id';
    v_run_id text := access ->> 'run_id';
    v_owner uuid := memory.get_run_excerpt_owner(access);
    v_received_at timestamptz := p_batch ->> 'received_at';
    v_base_position bigint := hashtextextended(v_owner || v_run_id, 0) >> 22 << 20;
    v_last_document record;
    v_excerpt_ids uuid[];
BEGIN
    PERFORM pg_advisory_xact_lock(v_base_position);
    SELECT d.place, (SELECT e.turn_digest FROM memory.excerpts e WHERE e.excerpt_id = d.excerpt_id) AS turn_digest
    INTO v_last_document
    FROM memory.documents d WHERE d.owner = v_owner AND d.place BETWEEN v_base_position AND v_base_position + 1000000
    ORDER BY d.place DESC LIMIT 1;

    WITH input_excerpts AS MATERIALIZED (
        SELECT g.* FROM ROWS FROM (jsonb_to_recordset(p_batch -> 'documents') AS (
            excerpt_id uuid, content_key uuid, role text, speaker text, text text, message_index integer,
            turn_index integer, turn_digest text, context_ids uuid[], is_framed boolean, has_instruction_flag boolean,
            may_correct boolean, may_correct_previous_turn boolean, question text, statement text, terms jsonb,
            term_count integer, subject_key integer, asks boolean, standing_weight float8, profile_weight real,
            constraint_score real, embedding halfvec, occurred_at timestamptz
        )) WITH ORDINALITY g
        WHERE NOT memory.is_excerpt_visible(g.excerpt_id)
    ), new_excerpts AS (
        INSERT INTO memory.excerpts (
            excerpt_id, content_key, tenant_id, run_id, user_id, project_id, agent_id, role, speaker, message_index,
            turn_digest, context_ids, is_framed, has_instruction_flag, correction_threshold, may_correct_previous_turn,
            received_at, renewed_at
        )
        SELECT g.excerpt_id, g.content_key, v_tenant_id, v_run_id, access ->> 'user_id',
               (SELECT r.project_id FROM memory.runs r WHERE r.tenant_id = v_tenant_id AND r.run_id = v_run_id),
               access ->> 'agent_id', g.role, g.speaker, g.message_index, g.turn_digest, g.context_ids, g.is_framed,
               g.has_instruction_flag, CASE WHEN g.may_correct THEN -1 END, g.may_correct_previous_turn, v_received_at,
               v_received_at
        FROM input_excerpts g
        RETURNING excerpt_id
    ), new_documents AS (
        INSERT INTO memory.documents (
            excerpt_id, owner, place, expires_at, valid_from, standing_weight, term_count, subject_key, asks, tenant_id,
            scope, audience, memory_class, embedding, text_hash, text, profile_weight, constraint_score, question,
            statement
        )
        SELECT g.excerpt_id, v_owner,
               coalesce(v_last_document.place, v_base_position) + dense_rank() OVER (ORDER BY g.turn_index)
                   -- Subtract 1 if this batch continues the last stored turn, so that the turn keeps one position.
                   - CAST(
                       first_value(g.turn_digest) OVER (ORDER BY g.turn_index)
                           IS NOT DISTINCT FROM v_last_document.turn_digest
                       AS integer
                   ),
               'infinity', coalesce(g.occurred_at, CAST(p_batch ->> 'occurred_at' AS timestamptz)),
               g.standing_weight, g.term_count, g.subject_key, g.asks,
               v_tenant_id, CASE WHEN access ->> 'user_id' IS NULL THEN 'Run' ELSE 'User' END, 'scope', 'Episodic',
               g.embedding, '', g.text, g.profile_weight, g.constraint_score, nullif(g.question, ''),
               nullif(g.statement, '')
        FROM input_excerpts g ORDER BY g.ordinality
    )
    SELECT array_agg(excerpt_id) INTO v_excerpt_ids FROM new_excerpts;

    INSERT INTO memory.postings (document_id, owner, frequency, term_count, term, tenant_id)
    SELECT d.document_id, v_owner, CAST(t.value AS integer), d.term_count, t.key, v_tenant_id
    FROM jsonb_to_recordset(p_batch -> 'documents') AS g(excerpt_id uuid, terms jsonb),
        LATERAL (
            SELECT d.document_id, d.term_count FROM memory.documents d WHERE d.excerpt_id = g.excerpt_id LIMIT 1
        ) d,
        jsonb_each(g.terms) t
    WHERE g.excerpt_id = ANY (v_excerpt_ids);

    PERFORM memory.update_correction_thresholds(v_excerpt_ids),
        memory.apply_ended_memories(access, v_received_at, v_excerpt_ids);
    RETURN true;
END
$$;

-- Set `correction_threshold` of each excerpt in `p_excerpt_ids` that reports a change. It is the excerpt's similarity
-- to the third-nearest earlier statement, but at least 0.7 times the similarity to the nearest, or -1 if there is none.
-- A threshold based on rank works for every embedder.
CREATE OR REPLACE FUNCTION memory.update_correction_thresholds(p_excerpt_ids uuid[]) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE memory.excerpts e SET correction_threshold = coalesce((
        SELECT greatest(CASE WHEN count(*) = 3 THEN min(nearest.similarity) END, 0.7 * max(nearest.similarity))
        FROM memory.documents d, LATERAL (
            SELECT -(earlier.embedding <#> d.embedding) AS similarity FROM (
                SELECT o.embedding FROM memory.documents o
                WHERE o.owner = d.owner AND o.profile_weight > 0 AND o.place <> d.place
                  AND (o.valid_from, o.document_id) < (d.valid_from, d.document_id)
                -- This limit makes the cost per excerpt independent of the owner's document count.
                LIMIT 5000
            ) earlier
            ORDER BY similarity DESC LIMIT 3
        ) nearest
        WHERE d.excerpt_id = e.excerpt_id
    ), -1)
    WHERE e.excerpt_id = ANY (p_excerpt_ids) AND e.correction_threshold IS NOT NULL;
    RETURN true;
END
$$;

CREATE OR REPLACE FUNCTION memory.delete_excerpt_documents(p_excerpt_ids uuid[]) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN memory.delete_documents_by_id(ARRAY(
        SELECT d.document_id FROM memory.documents d WHERE d.excerpt_id = ANY (p_excerpt_ids)
    ));
END
$$;

CREATE OR REPLACE FUNCTION memory.delete_excerpts(p_excerpt_ids uuid[]) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.delete_excerpt_documents(p_excerpt_ids);
    DELETE FROM memory.excerpts e WHERE e.excerpt_id = ANY (p_excerpt_ids);
    RETURN true;
END
$$;

-- Delete a page of the excerpts that are past their retention cutoff in `before`, or whose tenant or project has
-- disabled excerpts. Return their ids. Called by the sweep.
CREATE OR REPLACE FUNCTION memory.delete_expired_excerpts(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_tenant_id text := access ->> 'tenant_id';
    v_limit integer := arguments -> 'limit';
    v_settings jsonb;
    v_excerpt_ids uuid[];
BEGIN
    PERFORM memory.set_access_context(access);
    v_settings := memory.get_tenant_settings() -> 'settings';
    v_excerpt_ids := ARRAY(
        SELECT e.excerpt_id FROM memory.excerpts e
        WHERE e.tenant_id = v_tenant_id AND e.renewed_at <= CAST(arguments ->> 'latest' AS timestamptz)
          AND memory.is_past_retention(e.renewed_at, v_tenant_id, e.run_id, arguments -> 'before')
        LIMIT v_limit
    );
    IF v_excerpt_ids = '{}' AND v_settings @? '$.**.excerpts ? (@ == false)' THEN
        v_excerpt_ids := ARRAY(
            SELECT e.excerpt_id FROM memory.excerpts e
            WHERE e.tenant_id = v_tenant_id AND NOT e.is_withdrawn
              AND NOT memory.has_excerpts_enabled(v_settings, e.project_id)
            LIMIT v_limit
        );
    END IF;
    PERFORM memory.delete_excerpts(v_excerpt_ids);
    RETURN QUERY SELECT to_jsonb(unnest(v_excerpt_ids));
END
$$;
