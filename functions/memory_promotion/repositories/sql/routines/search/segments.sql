-- Stores and searches segment vectors. A long memory has one vector per segment, and search uses the most similar.

-- Return the highest similarity between `p_query_embedding` and any of `p_embeddings`.
-- STRICT skips the call for a document without segments, whose `p_embeddings` is NULL.
CREATE OR REPLACE FUNCTION memory.get_segment_similarity(p_embeddings halfvec[], p_query_embedding halfvec)
RETURNS float8
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    v_embedding halfvec;
    v_similarity float8;
BEGIN
    FOREACH v_embedding IN ARRAY p_embeddings LOOP
        v_similarity := greatest(v_similarity, -(v_embedding <#> p_query_embedding));
    END LOOP;
    RETURN v_similarity;
END
$$;

CREATE OR REPLACE FUNCTION memory.list_unsegmented_memories(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN QUERY
    SELECT jsonb_build_object('memory_id', d.memory_id, 'text', d.text) FROM memory.documents d
    WHERE d.tenant_id = access ->> 'tenant_id' AND d.memory_id > CAST(arguments ->> 'after_memory_id' AS uuid)
      AND d.segment_embeddings IS NULL AND octet_length(d.text) > 500
    ORDER BY d.memory_id LIMIT CAST(arguments -> 'limit' AS integer);
END
$$;

CREATE OR REPLACE FUNCTION memory.store_segment_embeddings(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.set_writer_context(access),
        memory.require_embedding_space(arguments ->> 'space', p_allow_unfilled => true);
    -- If a crash loses this commit, the next backfill computes the embeddings again.
    PERFORM set_config('synchronous_commit', 'off', true);
    UPDATE memory.documents d
    SET segment_embeddings = ARRAY(SELECT CAST(jsonb_array_elements_text(arguments -> 'embeddings') AS halfvec))
    WHERE d.memory_id = CAST(arguments ->> 'memory_id' AS uuid) AND d.text = arguments ->> 'text';
END
$$;

-- Return the `p_limit` indexed documents whose segments are most similar to `p_query_embedding`.
-- The vector index has no segment vectors, so this scans each owner's latest v_max_scanned_count long memories.
CREATE OR REPLACE FUNCTION memory.find_nearest_by_segment(
    p_owners uuid[], p_query_embedding halfvec, p_classes text[], p_audiences text[], p_limit integer
) RETURNS bigint[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_max_scanned_count CONSTANT integer := 1000;
BEGIN
    RETURN ARRAY(
        SELECT latest.document_id FROM unnest(p_owners) o(owner), LATERAL (
            SELECT d.document_id, d.segment_embeddings FROM memory.documents d
            WHERE d.owner = o.owner AND d.segment_embeddings IS NOT NULL AND d.in_graph
              AND d.audience = ANY (p_audiences) AND (p_classes IS NULL OR d.memory_class = ANY (p_classes))
            ORDER BY d.document_id DESC LIMIT v_max_scanned_count
        ) latest
        ORDER BY memory.get_segment_similarity(latest.segment_embeddings, p_query_embedding) DESC LIMIT p_limit
    );
END
$$;
