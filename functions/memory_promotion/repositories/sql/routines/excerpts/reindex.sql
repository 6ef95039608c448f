-- Reindexes excerpts. Each routine processes one page of one tenant.

CREATE OR REPLACE FUNCTION memory.list_stored_excerpts(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN QUERY
    SELECT jsonb_build_object(
        'excerpt_id', e.excerpt_id, 'speaker', e.speaker, 'text', d.text, 'question', coalesce(d.question, ''),
        'statement', coalesce(d.statement, ''), 'profile_weight', coalesce(d.profile_weight, 0)
    )
    FROM memory.excerpts e
        LEFT JOIN LATERAL (SELECT * FROM memory.documents d WHERE d.excerpt_id = e.excerpt_id LIMIT 1) d ON true
    WHERE e.tenant_id = access ->> 'tenant_id' AND e.excerpt_id > CAST(arguments ->> 'after_excerpt_id' AS uuid)
      AND NOT e.is_withdrawn
    ORDER BY e.excerpt_id LIMIT CAST(arguments -> 'limit' AS integer);
END
$$;

-- Store the embedding and postings of each excerpt in `projections`, and delete the excerpts in `lost_excerpt_ids`.
-- Documents are updated in place, because `document_id` and `place` order the excerpts of a conversation.
-- An excerpt that was withdrawn after its page was read has no document, and is skipped.
CREATE OR REPLACE FUNCTION memory.update_excerpt_documents(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_projection record;
    v_document record;
    v_affected_owners uuid[];
BEGIN
    PERFORM memory.set_writer_context(access),
        memory.require_embedding_space(arguments ->> 'space', p_allow_unfilled => true);
    FOR v_projection IN
        SELECT * FROM jsonb_to_recordset(arguments -> 'projections') AS g(
            excerpt_id uuid, terms jsonb, term_count integer, subject_key integer, constraint_score real,
            embedding halfvec
        )
    LOOP
        UPDATE memory.documents d
        SET embedding = v_projection.embedding, in_graph = false, term_count = v_projection.term_count,
            subject_key = v_projection.subject_key, constraint_score = v_projection.constraint_score
        WHERE d.excerpt_id = v_projection.excerpt_id
        RETURNING d.document_id, d.owner, d.tenant_id INTO v_document;
        CONTINUE WHEN NOT FOUND;
        DELETE FROM memory.postings p WHERE p.document_id = v_document.document_id;
        INSERT INTO memory.postings (document_id, owner, frequency, term_count, term, tenant_id)
        SELECT v_document.document_id, v_document.owner, CAST(t.value AS integer), v_projection.term_count, t.key,
               v_document.tenant_id
        FROM jsonb_each(v_projection.terms) t;
    END LOOP;

    -- Delete each excerpt whose document is missing, so that the reindex can recreate the excerpt from its trace.
    WITH deleted AS (
        DELETE FROM memory.excerpts e
        WHERE e.excerpt_id = ANY (memory.parse_uuid_array(arguments -> 'lost_excerpt_ids')) AND NOT e.is_withdrawn
          AND (SELECT true FROM memory.documents d WHERE d.excerpt_id = e.excerpt_id) IS NULL
        RETURNING e.owner
    )
    SELECT array_agg(DISTINCT owner) INTO v_affected_owners FROM deleted;
    DELETE FROM memory.postings p
    WHERE p.owner = ANY (v_affected_owners)
      AND (SELECT true FROM memory.documents d WHERE d.document_id = p.document_id) IS NULL;
END
$$;

-- Return the oldest trace of an open run after the cursor `after` (`received_at` and `trace_id`), with its run.
CREATE OR REPLACE FUNCTION memory.find_next_trace(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_after_received_at timestamptz := coalesce(arguments -> 'after' ->> 0, '-infinity');
    v_after_trace_id uuid := arguments -> 'after' ->> 1;
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN QUERY
    -- Truncate `served_memory_ids` as load_trace() does, so that the same sentences count as echoes of served memories.
    SELECT jsonb_build_object(
        'run', to_jsonb(r), 'record', to_jsonb(t) || jsonb_build_object('served_memory_ids', t.served_memory_ids[:300])
    )
    FROM memory.traces t,
        LATERAL (SELECT * FROM memory.runs r WHERE r.tenant_id = t.tenant_id AND r.run_id = t.run_id LIMIT 1) r
    WHERE t.tenant_id = access ->> 'tenant_id' AND t.received_at >= v_after_received_at
      AND (t.received_at > v_after_received_at OR t.trace_id > v_after_trace_id) AND NOT r.closed
    ORDER BY t.received_at, t.trace_id LIMIT 1;
END
$$;

-- Recompute `correction_threshold` for up to `limit` excerpts after `after_excerpt_id`. Return their ids in order.
CREATE OR REPLACE FUNCTION memory.recompute_correction_thresholds(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_excerpt_ids uuid[];
BEGIN
    PERFORM memory.set_writer_context(access);
    v_excerpt_ids := ARRAY(
        SELECT e.excerpt_id FROM memory.excerpts e
        WHERE e.tenant_id = access ->> 'tenant_id' AND e.excerpt_id > CAST(arguments ->> 'after_excerpt_id' AS uuid)
          AND e.correction_threshold IS NOT NULL
        ORDER BY e.excerpt_id LIMIT CAST(arguments -> 'limit' AS integer)
    );
    PERFORM memory.update_correction_thresholds(v_excerpt_ids);
    RETURN QUERY SELECT to_jsonb(unnest(v_excerpt_ids));
END
$$;
