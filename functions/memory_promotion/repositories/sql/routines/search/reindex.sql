-- Rebuilds search documents and passage vectors, and tracks the progress of a reindex.

-- Raise MP001 if the stored vectors are not from `p_space`, or if a reindex has yet to recompute them and
-- `p_allow_unfilled` is false. A routine that uses only stored vectors passes a NULL `p_space`, which matches any
-- space.
CREATE OR REPLACE FUNCTION memory.require_embedding_space(p_space text, p_allow_unfilled boolean DEFAULT false)
RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT (
        SELECT (v.filled OR p_allow_unfilled) AND coalesce(v.space = p_space, true) FROM memory.vector_space v
        WHERE v.only_row
    ) THEN
        RAISE SQLSTATE 'MP001';
    END IF;
    RETURN true;
END
$$;

-- Return up to `limit` memories after the id `after`, without their texts. The caller reads each text from its
-- artifact, or calls get_document_text() if the artifact is missing.
CREATE OR REPLACE FUNCTION memory.list_memories_to_reindex(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN QUERY
    SELECT to_jsonb(m) - ARRAY['metadata', 'remark', 'evidence_refs'] FROM memory.memories m
    WHERE m.tenant_id = access ->> 'tenant_id' AND m.memory_id > CAST(arguments ->> 'after' AS uuid)
      AND m.state <> 'Deleted'
    ORDER BY m.memory_id LIMIT CAST(arguments -> 'limit' AS integer);
END
$$;

CREATE OR REPLACE FUNCTION memory.get_document_text(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN QUERY
    SELECT to_jsonb(d.text) FROM memory.documents d WHERE d.memory_id = CAST(arguments ->> 'memory_id' AS uuid);
END
$$;

-- Replace the search document of each memory in `documents`.
-- They are inserted one at a time, oldest first, so that the episodes of each run get consecutive positions.
CREATE OR REPLACE FUNCTION memory.replace_documents(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_document jsonb;
    v_memory memory.memories;
    v_standing_weight float8;
    v_affected_owners uuid[];
BEGIN
    PERFORM memory.set_writer_context(access),
        memory.require_embedding_space(arguments ->> 'space', p_allow_unfilled => true);
    FOR v_document IN SELECT jsonb_array_elements(arguments -> 'documents') LOOP
        -- Skip a memory whose `summary_ref` has changed: an edit or an erasure has already replaced its document.
        SELECT * INTO v_memory FROM memory.memories m
        WHERE m.memory_id = CAST(v_document ->> 'memory_id' AS uuid) AND m.state <> 'Deleted'
          AND m.summary_ref = v_document ->> 'summary_ref'
        FOR NO KEY UPDATE;
        CONTINUE WHEN NOT FOUND;
        SELECT d.standing_weight INTO v_standing_weight FROM memory.documents d WHERE d.memory_id = v_memory.memory_id;
        IF NOT FOUND THEN
            v_affected_owners := v_affected_owners || v_memory.owner;
        ELSIF v_memory.version <> CAST(v_document -> 'version_read' AS integer) THEN
            v_document := v_document || jsonb_build_object('standing_weight', v_standing_weight);
        END IF;
        PERFORM memory.delete_documents(ARRAY[v_memory.memory_id]);
        PERFORM memory.insert_documents(jsonb_build_array(v_document));
    END LOOP;
    -- Delete the orphaned postings of documents that were missing, which would otherwise count as term matches.
    DELETE FROM memory.postings p
    WHERE p.owner = ANY (v_affected_owners)
      AND (SELECT true FROM memory.documents d WHERE d.document_id = p.document_id) IS NULL;
END
$$;

CREATE OR REPLACE FUNCTION memory.list_passages_to_reindex(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN QUERY
    SELECT jsonb_build_object('source_id', p.source_id, 'position', p.position, 'text', p.text) FROM memory.passages p
    WHERE p.tenant_id = access ->> 'tenant_id'
      AND (p.source_id, p.position) > (arguments -> 'after' ->> 0, CAST(arguments -> 'after' -> 1 AS integer))
    ORDER BY p.source_id, p.position LIMIT CAST(arguments -> 'limit' AS integer);
END
$$;

-- Store the embedding of each of `passages`. Skip a passage whose `text` has changed, because a later revision of its
-- source has already stored a new embedding.
CREATE OR REPLACE FUNCTION memory.replace_passage_vectors(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_passage record;
BEGIN
    PERFORM memory.set_access_context(access),
        memory.require_embedding_space(arguments ->> 'space', p_allow_unfilled => true);
    FOR v_passage IN
        SELECT * FROM jsonb_to_recordset(arguments -> 'passages') AS g(
            source_id text, position integer, text text, embedding halfvec
        )
    LOOP
        UPDATE memory.passages p SET embedding = v_passage.embedding
        WHERE p.tenant_id = access ->> 'tenant_id' AND p.source_id = v_passage.source_id
          AND p.position = v_passage.position
          AND p.text = v_passage.text;
    END LOOP;
END
$$;

-- The remaining routines are for the cross-tenant role, `memory_jobs`.

CREATE OR REPLACE FUNCTION memory.allow_embedding_space_change(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE sql AS $$
    UPDATE memory.vector_space SET may_change = true RETURNING to_jsonb(space)
$$;

-- Return the progress of the current reindex, including the total memory count.
-- With `start`, begin a reindex if none is in progress.
CREATE OR REPLACE FUNCTION memory.get_or_start_reindex(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE sql AS $$
    UPDATE memory.vector_space SET progress = '{}' WHERE progress IS NULL AND arguments -> 'start' = 'true';
    UPDATE memory.vector_space
    SET progress = jsonb_build_object('total', (SELECT count(*) FROM memory.memories m WHERE m.state <> 'Deleted'))
    WHERE progress = '{}';
    SELECT progress FROM memory.vector_space WHERE progress IS NOT NULL;
$$;

CREATE OR REPLACE FUNCTION memory.find_next_tenant_id(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE sql AS $$
    SELECT to_jsonb(t.tenant_id) FROM memory.tenants t WHERE t.tenant_id > arguments ->> 'after'
    ORDER BY t.tenant_id LIMIT 1
$$;

-- Move the reindex cursor from `was` to `to`, and return `to`. If `to.done` is true, end the reindex.
-- Return no row if another worker has advanced the cursor, or the embedder has changed again.
CREATE OR REPLACE FUNCTION memory.advance_reindex(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE sql AS $$
    UPDATE memory.vector_space
    SET progress = CASE WHEN arguments -> 'to' -> 'done' = 'false' THEN arguments -> 'to' END,
        filled = filled OR arguments -> 'to' -> 'done' = 'true'
    WHERE progress = arguments -> 'was'
    RETURNING arguments -> 'to'
$$;
