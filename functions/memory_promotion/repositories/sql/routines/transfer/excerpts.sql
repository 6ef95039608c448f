-- Exports and restores excerpts.

-- Return as many excerpts after the cursor `after` as fit in one result, in the order of receipt. Withdrawn excerpts
-- are omitted. If `user_id` is set, return only that user's excerpts, without the text of other speakers.
CREATE OR REPLACE FUNCTION memory.list_exported_excerpts(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_page_size CONSTANT integer := 500;
    v_tenant_id text := access ->> 'tenant_id';
    v_user_id text := arguments ->> 'user_id';
    v_after_received_at timestamptz := coalesce(arguments -> 'after' ->> 0, '-infinity');
    v_after_document_id bigint := arguments -> 'after' ->> 1;
    -- Caches has_other_speakers() by run id, because each call may scan all excerpts of the run.
    v_has_other_speakers_by_run jsonb := '{}';
    v_has_other_speakers boolean := false;
    v_row_count integer := 0;
    v_byte_count integer := 0;
    v_row record;
    v_item jsonb;
BEGIN
    PERFORM memory.set_access_context(access);
    IF memory.caller('erasing') IS NOT NULL THEN
        RETURN NEXT '{"erasing": true}';
        RETURN;
    END IF;
    FOR v_row IN
        SELECT e.*, d.* FROM memory.excerpts e, LATERAL (
            SELECT d.document_id, d.text, d.question, d.statement, d.standing_weight, d.profile_weight,
                   d.valid_from AS occurred_at
            FROM memory.documents d WHERE d.excerpt_id = e.excerpt_id LIMIT 1
        ) d
        WHERE e.tenant_id = v_tenant_id AND e.received_at >= v_after_received_at
          AND (v_user_id IS NULL OR e.user_id = v_user_id)
          AND (e.received_at > v_after_received_at OR d.document_id > v_after_document_id)
        ORDER BY e.received_at, d.document_id
        -- A user's export skips rows in the loop, so it has no LIMIT: an empty page would end the export.
        LIMIT CASE WHEN v_user_id IS NULL THEN v_page_size END
    LOOP
        IF v_user_id IS NOT NULL THEN
            v_has_other_speakers := v_has_other_speakers_by_run -> v_row.run_id;
            IF v_has_other_speakers IS NULL THEN
                v_has_other_speakers := memory.has_other_speakers(v_row.run_id);
                v_has_other_speakers_by_run := v_has_other_speakers_by_run
                    || jsonb_build_object(v_row.run_id, v_has_other_speakers);
            END IF;
        END IF;
        CONTINUE WHEN v_has_other_speakers AND v_row.role <> 'user';
        -- Remove `question`, which may be another speaker's text, and reset `statement`, which may include the
        -- question.
        IF v_has_other_speakers AND v_row.question IS NOT NULL THEN
            v_row.question := NULL;
            v_row.statement := CASE WHEN v_row.statement IS NOT NULL THEN v_row.text END;
        END IF;
        v_item := to_jsonb(v_row) || jsonb_build_object(
            'run', memory.get_exported_run(v_tenant_id, v_row.run_id),
            'has_other_speakers', v_has_other_speakers AND v_row.speaker IS NOT NULL,
            'may_correct', v_row.correction_threshold IS NOT NULL,
            -- A content key is a hash of the text, so export a link to a withdrawn excerpt as the excerpt's id, which a
            -- restore cannot resolve.
            'context_keys', ARRAY(
                SELECT coalesce((
                    SELECT c.content_key FROM memory.excerpts c WHERE c.excerpt_id = context_id AND NOT c.is_withdrawn
                ), context_id)
                FROM unnest(v_row.context_ids) context_id
            )
        );
        RETURN NEXT v_item;
        v_row_count := v_row_count + 1;
        v_byte_count := v_byte_count + octet_length(CAST(v_item AS text));
        EXIT WHEN v_row_count = v_page_size OR NOT memory.is_within_size_limit(v_byte_count);
    END LOOP;
END
$$;

-- Return whether each stored excerpt in `excerpt_ids` is withdrawn.
CREATE OR REPLACE FUNCTION memory.load_excerpt_states(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN QUERY
    SELECT jsonb_build_object('excerpt_id', e.excerpt_id, 'is_withdrawn', e.is_withdrawn) FROM memory.excerpts e
    WHERE e.excerpt_id = ANY (memory.parse_uuid_array(arguments -> 'excerpt_ids'));
END
$$;

-- Store the excerpts in `batch`, which are of one trace, as the user of its run. Apply `renewed_at` and `outdated_by`
-- from `marks`. Return whether each excerpt is withdrawn.
CREATE OR REPLACE FUNCTION memory.restore_excerpts(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_tenant_id text := access ->> 'tenant_id';
    v_run_id text := access ->> 'run_id';
    v_owner uuid := memory.get_run_excerpt_owner(access);
    v_excerpt_ids uuid[] := memory.parse_uuid_array(jsonb_path_query_array(arguments, '$.marks[*].excerpt_id'));
    v_restored_state record;
BEGIN
    PERFORM memory.set_writer_context(access);
    -- Fail if an erasure has begun since the run was claimed.
    IF memory.caller('open_run') IS NULL THEN
        RAISE SQLSTATE 'MP002';
    END IF;
    PERFORM memory.require_forget_rule_count(arguments -> 'forget_rules_read');
    PERFORM memory.require_embedding_space(arguments ->> 'space');
    PERFORM memory.insert_excerpts(access, arguments -> 'batch');
    FOR v_restored_state IN
        SELECT * FROM jsonb_to_recordset(arguments -> 'marks') AS g(
            excerpt_id uuid, renewed_at timestamptz, outdated_by jsonb
        )
    LOOP
        UPDATE memory.excerpts e
        SET renewed_at = greatest(e.renewed_at, v_restored_state.renewed_at),
            -- A memory that is live in this tenant does not make an excerpt outdated.
            outdated_by = (v_restored_state.outdated_by - ARRAY(
                SELECT key FROM jsonb_object_keys(v_restored_state.outdated_by) key
                WHERE (SELECT m.end_reason IS NULL FROM memory.memories m WHERE m.memory_id = CAST(key AS uuid))
            )) || e.outdated_by
        WHERE e.excerpt_id = v_restored_state.excerpt_id;
    END LOOP;
    -- Forgotten excerpts are stored as withdrawn, so that a reply to one in a later request is withdrawn too.
    PERFORM memory.withdraw_excerpts(memory.parse_uuid_array(arguments -> 'forgotten_excerpt_ids'));
    PERFORM memory.withdraw_excerpts(ARRAY(
        SELECT reply.excerpt_id FROM memory.excerpts reply
        WHERE reply.excerpt_id = ANY (v_excerpt_ids) AND reply.role = 'assistant' AND (
            SELECT e.is_withdrawn FROM memory.excerpts e
            WHERE e.tenant_id = v_tenant_id AND e.run_id = v_run_id AND e.message_index < reply.message_index
              AND e.owner = v_owner AND e.role <> 'assistant'
            ORDER BY e.message_index DESC, e.is_withdrawn DESC LIMIT 1
        )
    ));
    RETURN QUERY SELECT memory.load_excerpt_states(access, jsonb_build_object('excerpt_ids', v_excerpt_ids));
END
$$;
