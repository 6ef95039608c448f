-- Stores forget rules, and finds the memories and excerpts that they cover.
--
-- A forget request is first stored as a rule, and then applied to the stored data. A concurrent trace that committed
-- before the rule is part of that data. Otherwise its commit fails, and the retry reads the rule.

-- Store `rule`, unless the caller's run is erased or belongs to another user.
-- Return the claimed run, then the caller's latest 100 rules that have withdrawn a memory or an excerpt.
CREATE OR REPLACE FUNCTION memory.insert_forget_rule(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_rule memory.forget_rules := jsonb_populate_record(CAST(NULL AS memory.forget_rules), arguments -> 'rule');
    v_claim jsonb;
BEGIN
    PERFORM memory.lock_tenant_writes(access ->> 'tenant_id');
    v_claim := memory.claim_run(access);
    -- The rule must be durable, so re-enable synchronous_commit, which claim_run() disables for a new run.
    PERFORM set_config('synchronous_commit', 'on', true);
    IF v_claim -> 'run' <> 'null' AND v_claim -> 'run' ->> 'user_id' IS NOT DISTINCT FROM access ->> 'user_id' THEN
        INSERT INTO memory.forget_rules (
            rule_id, tenant_id, run_id, owner, requested_at, term_hashes, turn_digest, limited_to_run_id
        )
        VALUES (v_rule.rule_id, access ->> 'tenant_id', access ->> 'run_id', memory.get_run_excerpt_owner(access),
                v_rule.requested_at, v_rule.term_hashes, v_rule.turn_digest, v_rule.limited_to_run_id)
        ON CONFLICT DO NOTHING;
    END IF;
    RETURN NEXT v_claim;
    RETURN QUERY
    SELECT to_jsonb(f) - 'memory_ids' - 'excerpt_ids' FROM memory.forget_rules f
    WHERE f.owner = ANY (memory.get_excerpt_owners()) AND (f.memory_ids <> '{}' OR f.excerpt_ids <> '{}')
    ORDER BY f.requested_at DESC LIMIT 100;
END
$$;

-- Raise MP002 (`StaleTrace`) if the caller has more forget rules since `received_at` than `rule_count`, the number that
-- the use case read. Called by each commit that stores the content of a trace.
CREATE OR REPLACE FUNCTION memory.require_forget_rule_count(p_rules_read jsonb) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF CAST(p_rules_read -> 'rule_count' AS integer) < (
        SELECT count(*) FROM memory.forget_rules f
        WHERE f.owner = ANY (memory.get_excerpt_owners())
          AND f.requested_at >= CAST(p_rules_read ->> 'received_at' AS timestamptz)
    ) THEN
        RAISE SQLSTATE 'MP002';
    END IF;
    RETURN true;
END
$$;

-- Return the caller's private memories and excerpts that `rule` may cover, ordered by the number of matching terms.
CREATE OR REPLACE FUNCTION memory.find_forget_candidates(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_tenant_id text := access ->> 'tenant_id';
    v_query_embedding halfvec := arguments ->> 'embedding';
    v_key_length integer := arguments -> 'key_length';
    v_run_id text := arguments -> 'rule' ->> 'limited_to_run_id';
    v_turn_digest text := arguments -> 'rule' ->> 'turn_digest';
    v_requested_at timestamptz := arguments -> 'rule' ->> 'requested_at';
    v_message_index integer := arguments ->> 'message_index';
    v_owners uuid[];
    v_retracted_message_indexes integer[];
BEGIN
    PERFORM memory.set_access_context(access),
        memory.require_embedding_space(arguments ->> 'space', p_allow_unfilled => true);
    -- A request without an agent covers all agents of its user. In that case `access` has oversight.
    v_owners := ARRAY(
        SELECT memory.owner_key(v_tenant_id, scope || kind, scope_id, agent_id)
        FROM (VALUES ('User', access ->> 'user_id'), ('Run', memory.caller('run'))) s(scope, scope_id),
            unnest(ARRAY['', 'Excerpts']) kind, (
                SELECT unnest(ARRAY[NULL, access ->> 'agent_id'])
                UNION
                SELECT s.agent_id FROM memory.sightings s
                WHERE access ->> 'agent_id' IS NULL AND s.tenant_id = v_tenant_id AND s.user_id = access ->> 'user_id'
                UNION
                SELECT unnest(ARRAY(
                    SELECT DISTINCT e.agent_id FROM memory.excerpts e
                    WHERE e.tenant_id = v_tenant_id AND e.run_id = r.run_id
                ))
                FROM memory.runs r
                WHERE access ->> 'agent_id' IS NULL AND r.tenant_id = v_tenant_id AND r.user_id = access ->> 'user_id'
            ) agents(agent_id)
        WHERE scope_id IS NOT NULL
    );
    -- After a change of embedder, raise MP001 until the reindex has embedded every document of v_owners.
    IF NOT (SELECT v.filled FROM memory.vector_space v WHERE v.only_row)
       AND EXISTS (SELECT FROM memory.documents d WHERE d.owner = ANY (v_owners) AND d.embedding IS NULL) THEN
        RAISE SQLSTATE 'MP001';
    END IF;
    v_retracted_message_indexes := ARRAY(
        SELECT e.message_index FROM memory.excerpts e
        WHERE e.tenant_id = v_tenant_id AND e.run_id = v_run_id AND e.turn_digest = v_turn_digest
    );
    RETURN QUERY
    WITH term_matches AS MATERIALIZED (
        SELECT p.document_id, count(DISTINCT key) AS term_count
        FROM jsonb_array_elements_text(arguments -> 'term_keys') key, LATERAL (
            -- A key of v_key_length characters matches as a prefix.
            SELECT p.document_id FROM memory.postings p
            WHERE p.owner = ANY (v_owners) AND p.term >= (key COLLATE "C")
              AND p.term <= (key || CASE WHEN length(key) = v_key_length THEN chr(1114111) ELSE '' END) COLLATE "C"
            OFFSET 0
        ) p
        GROUP BY p.document_id
    ), scored_documents AS (
        SELECT d.memory_id, d.excerpt_id, coalesce(-(d.embedding <#> v_query_embedding), 0) AS similarity,
               coalesce(CAST(
                   (SELECT jsonb_object_agg(document_id, term_count) FROM term_matches) -> CAST(d.document_id AS text)
                   AS integer
               ), 0) AS matched_term_count
        FROM memory.documents d WHERE d.owner = ANY (v_owners)
        ORDER BY matched_term_count DESC, similarity DESC
    )
    SELECT jsonb_build_object(
        'item_id', coalesce(c.memory_id, c.excerpt_id), 'is_memory', c.memory_id IS NOT NULL,
        'is_assistant_text', e.role IS NOT DISTINCT FROM 'assistant', 'run_id', coalesce(e.run_id, m.origin_run_id),
        'matched_term_count', c.matched_term_count, 'similarity', c.similarity
    )
    FROM scored_documents c
        LEFT JOIN LATERAL (SELECT * FROM memory.excerpts e WHERE e.excerpt_id = c.excerpt_id LIMIT 1) e ON true
        LEFT JOIN LATERAL (SELECT * FROM memory.memories m WHERE m.memory_id = c.memory_id LIMIT 1) m ON true
    -- A reindex also applies requests from old traces, so exclude what was stated after v_requested_at.
    WHERE CASE WHEN c.memory_id IS NULL THEN
        e.received_at <= v_requested_at AND e.run_id = coalesce(v_run_id, e.run_id)
        AND (v_turn_digest IS NULL OR e.turn_digest = v_turn_digest)
    ELSE
        (m.end_reason IS NULL OR m.state = 'Superseded') AND least(m.last_seen_at, m.renewed_at) <= v_requested_at
        AND m.origin_run_id = coalesce(v_run_id, m.origin_run_id)
        -- Retain a memory that the user stated after v_message_index, the message with the request. An episode is not
        -- retained, because it also summarizes the earlier messages.
        AND (m.memory_class = 'Episodic' OR v_message_index IS NULL OR NOT EXISTS (
            SELECT FROM memory.sightings s, jsonb_to_recordset(s.quotes) AS q(message integer, role text)
            WHERE s.memory_id = m.memory_id AND s.run_id = access ->> 'run_id' AND q.role = 'user'
              AND q.message > v_message_index
        ))
        AND (v_turn_digest IS NULL OR EXISTS (
            SELECT FROM memory.sightings s, jsonb_to_recordset(s.quotes) AS q(message integer)
            WHERE s.memory_id = m.memory_id AND s.run_id = v_run_id AND q.message = ANY (v_retracted_message_indexes)
        ))
    END
    LIMIT CAST(arguments -> 'limit' AS integer);
END
$$;

-- Return the user's latest stored turn before `requested_at`. Prefer a turn of the caller's run, and otherwise use one
-- from another run in the preceding 30 minutes.
CREATE OR REPLACE FUNCTION memory.find_previous_turn(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_requested_at timestamptz := arguments ->> 'requested_at';
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN QUERY
    SELECT jsonb_build_object('run_id', e.run_id, 'turn_digest', e.turn_digest) FROM (
        SELECT * FROM memory.excerpts e WHERE e.tenant_id = access ->> 'tenant_id' AND e.run_id = access ->> 'run_id'
        UNION ALL
        SELECT * FROM memory.excerpts e
        WHERE e.tenant_id = access ->> 'tenant_id'
          AND e.received_at BETWEEN v_requested_at - interval '30 minutes' AND v_requested_at
    ) e
    WHERE e.owner = memory.get_run_excerpt_owner(access) AND e.role = 'user' AND e.received_at < v_requested_at
    ORDER BY e.run_id = access ->> 'run_id' DESC, e.received_at DESC, e.message_index DESC LIMIT 1;
END
$$;

-- Return the latest trace that contains each user excerpt in `excerpt_ids`, with its run: at most
-- `limit` traces, newest first.
CREATE OR REPLACE FUNCTION memory.list_excerpt_traces(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN QUERY
    SELECT jsonb_build_object(
        'run', to_jsonb(r), 'record', to_jsonb(t) || jsonb_build_object('served_memory_ids', t.served_memory_ids[:300])
    )
    FROM (
        SELECT DISTINCT e.tenant_id, e.run_id, e.renewed_at FROM memory.excerpts e
        WHERE e.excerpt_id = ANY (memory.parse_uuid_array(arguments -> 'excerpt_ids')) AND e.role = 'user'
    ) e, LATERAL (
        SELECT * FROM memory.traces t
        WHERE t.tenant_id = e.tenant_id AND t.run_id = e.run_id AND t.received_at = e.renewed_at LIMIT 1
    ) t, LATERAL (SELECT * FROM memory.runs r WHERE r.tenant_id = e.tenant_id AND r.run_id = e.run_id LIMIT 1) r
    WHERE NOT r.closed ORDER BY t.received_at DESC LIMIT CAST(arguments -> 'limit' AS integer);
END
$$;

-- Return the tenant's settings, then the memories in `memory_ids`.
-- With `with_predecessors`, also return the memories that they superseded and the live memories of their slots.
CREATE OR REPLACE FUNCTION memory.load_forgotten_memories(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN NEXT memory.get_tenant_settings();
    RETURN QUERY
    WITH forgotten_memories AS MATERIALIZED (
        SELECT * FROM memory.memories m WHERE m.memory_id = ANY (memory.parse_uuid_array(arguments -> 'memory_ids'))
    )
    SELECT jsonb_build_object('known', to_jsonb(m)) FROM forgotten_memories m
    UNION ALL
    SELECT DISTINCT conflict_row
    FROM forgotten_memories m, LATERAL memory.list_conflicting_memories(m.owner, m.slot, NULL, m.memory_id) conflict_row
    WHERE arguments -> 'with_predecessors' = 'true';
END
$$;

-- Append the `memory_ids` of `p_result`, and `p_excerpt_ids`, to the forget rule `rule_id`, up to 1,000 of each.
-- Called by commit_changes().
CREATE OR REPLACE FUNCTION memory.record_forget_result(p_result jsonb, p_excerpt_ids uuid[]) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE memory.forget_rules f
    SET is_applied = f.is_applied OR CAST(p_result -> 'is_applied' AS boolean),
        memory_ids = (f.memory_ids || memory.parse_uuid_array(p_result -> 'memory_ids'))[:1000],
        excerpt_ids = (f.excerpt_ids || p_excerpt_ids)[:1000]
    WHERE f.rule_id = CAST(p_result ->> 'rule_id' AS uuid);
    RETURN true;
END
$$;

-- Return the ids that the forget rules of `p_run_id` have withdrawn, or only those of `p_rule_id` if it is set.
-- Memory ids and excerpt ids are separate rows, because together they could exceed the Data API's row limit of 64 KB.
CREATE OR REPLACE FUNCTION memory.list_withdrawn_ids(p_run_id text, p_agent_id text, p_rule_id uuid) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    WITH rules AS MATERIALIZED (
        SELECT * FROM memory.forget_rules f
        WHERE f.tenant_id = memory.caller('tenant') AND f.run_id = p_run_id
          AND f.rule_id = coalesce(p_rule_id, f.rule_id)
          AND (
              p_agent_id IS NULL OR f.owner = ANY (memory.get_excerpt_owners())
              OR memory.caller('oversight') IS NOT NULL
          )
    )
    SELECT jsonb_build_object(
        'withdrawn', jsonb_build_object('memory_ids', ARRAY(SELECT unnest(memory_ids) FROM rules LIMIT 1000))
    )
    UNION ALL
    SELECT jsonb_build_object(
        'withdrawn', jsonb_build_object('excerpt_ids', ARRAY(SELECT unnest(excerpt_ids) FROM rules LIMIT 1000))
    );
END
$$;

CREATE OR REPLACE FUNCTION memory.load_forget_result(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN QUERY SELECT memory.list_withdrawn_ids(access ->> 'run_id', NULL, CAST(arguments ->> 'rule_id' AS uuid));
END
$$;
