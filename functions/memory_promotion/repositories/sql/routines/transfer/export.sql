-- Reads the data for `memprom export`. Each part of a memory is a separate row, since a row is limited to 64 KB.

CREATE OR REPLACE FUNCTION memory.get_exported_run(p_tenant_id text, p_run_id text) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT jsonb_build_object(
            'run_id', r.run_id, 'user_id', r.user_id, 'project_id', r.project_id, 'created_at', r.created_at
        )
        FROM memory.runs r WHERE r.tenant_id = p_tenant_id AND r.run_id = p_run_id
    );
END
$$;

-- Return a page of a memory's parts of `p_kind`: its origin sighting or current decision first, then the newest.
-- If `p_user_id` is set, omit other users' sightings and uses.
-- `p_has_other_speakers_by_run` has the results of has_other_speakers() that the caller has cached, by run id.
CREATE OR REPLACE FUNCTION memory.build_exported_parts(
    p_memory memory.memories, p_user_id text, p_kind text, p_offset integer, p_limit integer,
    p_has_other_speakers_by_run jsonb
)
RETURNS SETOF jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    CASE p_kind
    WHEN 'sightings' THEN
        RETURN QUERY
        SELECT to_jsonb(s)
            || jsonb_build_object('key', s.run_id, 'run', memory.get_exported_run(p_memory.tenant_id, s.run_id))
        FROM (
            SELECT s.run_id, s.agent_id, memory.get_exported_actor(s.actor, p_user_id) AS actor, s.quotes,
                   s.occurred_at, nullif(s.wording_ref, p_memory.summary_ref) AS ref, s.memory_class, s.confidence,
                   s.pinned, nullif(s.other_metadata, '[]') AS other_metadata,
                   CASE
                       WHEN p_memory.user_confirmed THEN nullif(memory.is_confirming_sighting(s), false)
                   END AS user_confirmed
            FROM memory.sightings s WHERE s.memory_id = p_memory.memory_id AND (p_user_id IS NULL OR (
                s.user_id = p_user_id AND NOT (
                    coalesce(
                        CAST(p_has_other_speakers_by_run -> s.run_id AS boolean), memory.has_other_speakers(s.run_id)
                    )
                    AND memory.has_other_speaker_quotes(s.memory_id, s.run_id)
                )
            ))
            ORDER BY s.run_id = p_memory.origin_run_id DESC, s.occurred_at DESC, s.run_id OFFSET p_offset LIMIT p_limit
        ) s;
    WHEN 'usage' THEN
        RETURN QUERY
        SELECT to_jsonb(u)
            || jsonb_build_object('key', u.run_id, 'run', memory.get_exported_run(p_memory.tenant_id, u.run_id))
        FROM (
            SELECT u.run_id, u.outcome, u.used_at FROM memory.uses u
            WHERE u.memory_id = p_memory.memory_id AND (p_user_id IS NULL OR u.user_id = p_user_id)
            ORDER BY u.used_at DESC, u.run_id OFFSET p_offset LIMIT p_limit
        ) u;
    WHEN 'decisions' THEN
        RETURN QUERY
        SELECT to_jsonb(d) || jsonb_build_object(
            'key', d.decision_id, 'decided_by', memory.get_exported_actor(d.decided_by, p_user_id),
            'reason', CASE WHEN p_user_id IS NULL OR d.decided_by = p_user_id THEN d.reason END
        )
        FROM memory.review_decisions d WHERE d.memory_id = p_memory.memory_id
        ORDER BY d.decision_id IS NOT DISTINCT FROM coalesce(p_memory.decision_id, p_memory.suspended_decision_id) DESC,
            d.decided_at DESC, d.decision_id OFFSET p_offset LIMIT p_limit;
    WHEN 'citations' THEN
        RETURN QUERY
        -- A citation does not record its contributor, so its quote may be another user's.
        SELECT jsonb_build_object('key', c.source_id, 'sourceId', c.source_id, 'quote', CASE
            WHEN p_user_id IS NULL OR NOT EXISTS (
                SELECT FROM memory.sightings s
                WHERE s.memory_id = p_memory.memory_id AND s.user_id IS DISTINCT FROM p_user_id
            ) THEN c.quote
        END)
        FROM memory.citations c WHERE c.memory_id = p_memory.memory_id
        ORDER BY c.source_id OFFSET p_offset LIMIT p_limit;
    WHEN 'history' THEN
        RETURN QUERY
        SELECT jsonb_build_object(
            'key', a.version, 'action', a.action, 'from_state', a.from_state, 'to_state', a.to_state,
            'reason', a.reason, 'at', a.at
        )
        FROM memory.audit_records a WHERE a.memory_id = p_memory.memory_id AND a.version <= p_memory.version - p_offset
        ORDER BY a.version DESC LIMIT p_limit;
    END CASE;
END
$$;

-- Return as many memories as fit in one result, each followed by its first `parts` parts of each kind.
CREATE OR REPLACE FUNCTION memory.list_exported_memories(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_tenant_id text := access ->> 'tenant_id';
    v_user_id text := arguments ->> 'user_id';
    v_after_memory_id uuid := arguments ->> 'after';
    v_byte_count integer := 0;
    v_memory memory.memories;
    v_item jsonb;
    -- Caches has_other_speakers() by run id, because each call may scan all excerpts of the run.
    v_has_other_speakers_by_run jsonb := '{}';
BEGIN
    PERFORM memory.set_access_context(access);
    IF memory.caller('erasing') IS NOT NULL THEN
        RETURN NEXT '{"erasing": true}';
        RETURN;
    END IF;
    LOOP
        IF v_user_id IS NULL THEN
            SELECT * INTO v_memory FROM memory.memories m
            WHERE m.tenant_id = v_tenant_id AND m.memory_id > v_after_memory_id
            ORDER BY m.memory_id LIMIT 1;
        ELSE
            SELECT * INTO v_memory FROM memory.memories m WHERE m.memory_id = (
                SELECT s.memory_id FROM memory.sightings s
                WHERE s.tenant_id = v_tenant_id AND s.user_id = v_user_id AND s.memory_id > v_after_memory_id
                ORDER BY s.memory_id LIMIT 1
            );
        END IF;
        EXIT WHEN NOT FOUND;
        v_after_memory_id := v_memory.memory_id;
        CONTINUE WHEN v_memory.state = 'Deleted'
            OR (v_user_id IS NOT NULL AND v_memory.user_id IS DISTINCT FROM v_user_id);
        IF v_user_id IS NOT NULL THEN
            v_has_other_speakers_by_run := v_has_other_speakers_by_run || coalesce((
                SELECT jsonb_object_agg(runs.run_id, memory.has_other_speakers(runs.run_id))
                FROM (
                    SELECT v_memory.origin_run_id
                    UNION
                    SELECT s.run_id FROM memory.sightings s
                    WHERE s.memory_id = v_memory.memory_id AND s.user_id = v_user_id
                ) runs(run_id)
                WHERE NOT v_has_other_speakers_by_run ? runs.run_id
            ), '{}');
            CONTINUE WHEN CAST(v_has_other_speakers_by_run -> v_memory.origin_run_id AS boolean)
                AND memory.has_other_speaker_quotes(v_memory.memory_id, v_memory.origin_run_id);
            v_memory.remark := CASE WHEN memory.has_own_remark(v_memory) THEN v_memory.remark END;
        END IF;
        FOR v_item IN
            -- `text` is null if the search document is missing.
            SELECT jsonb_build_object('memory', to_jsonb(v_memory) || jsonb_build_object(
                'text', (SELECT d.text FROM memory.documents d WHERE d.memory_id = v_memory.memory_id)
            ))
            UNION ALL
            SELECT jsonb_build_object('of', v_memory.memory_id, 'kind', kind, 'part', part)
            FROM jsonb_array_elements_text(arguments -> 'kinds') kind,
                memory.build_exported_parts(
                    v_memory, v_user_id, kind, 0, CAST(arguments -> 'parts' AS integer), v_has_other_speakers_by_run
                ) part
        LOOP
            RETURN NEXT v_item;
            v_byte_count := v_byte_count + octet_length(CAST(v_item AS text));
        END LOOP;
        EXIT WHEN NOT memory.is_within_size_limit(v_byte_count);
    END LOOP;
END
$$;

-- Return up to `limit` parts of `kind` after the first `skip`, as many as fit in one result.
-- `memory` is the row that list_exported_memories() returned.
CREATE OR REPLACE FUNCTION memory.list_exported_parts(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_memory memory.memories := jsonb_populate_record(CAST(NULL AS memory.memories), arguments -> 'memory');
    v_byte_count integer := 0;
    v_part jsonb;
BEGIN
    PERFORM memory.set_access_context(access);
    FOR v_part IN
        SELECT memory.build_exported_parts(
            v_memory, arguments ->> 'user_id', arguments ->> 'kind',
            CAST(arguments -> 'skip' AS integer), CAST(arguments -> 'limit' AS integer), '{}'
        )
    LOOP
        RETURN NEXT v_part;
        v_byte_count := v_byte_count + octet_length(CAST(v_part AS text));
        EXIT WHEN NOT memory.is_within_size_limit(v_byte_count);
    END LOOP;
END
$$;
