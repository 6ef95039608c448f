-- Searches and fills the HNSW vector index. `in_graph` is true for a document that is in the index.
--
-- The index contains only documents of large owners whose column `settled` is true: they are not superseded, and every
-- caller who can read their owner finds them. A new document is scanned exactly until a background job adds it, so
-- writes do not update the index and small scopes do not depend on it.

-- Return the ids of the indexed documents of `p_owners` that rank_documents() should score.
-- Return NULL if the index scan finds fewer than v_candidate_limit, so that the caller scans all documents.
CREATE OR REPLACE FUNCTION memory.find_vector_index_candidates(
    p_owners uuid[], p_query_embedding halfvec, p_query_terms text[], p_classes text[], p_audiences text[],
    p_now timestamptz, p_limit integer
) RETURNS bigint[]
LANGUAGE plpgsql STABLE SET enable_nestloop = on AS $$
DECLARE
    -- The maximum number of documents from the vector search, and also from the keyword search.
    v_candidate_limit CONSTANT integer := 160 + 4 * p_limit;
    -- Below this document count, ranking all of them is faster than an index scan that skips other owners' documents.
    v_exact_scan_limit CONSTANT integer := 1000;
    v_candidate_ids bigint[] := ARRAY(
        SELECT d.document_id FROM memory.documents d
        WHERE d.owner = ANY (p_owners) AND d.in_graph AND d.audience = ANY (p_audiences)
          AND (p_classes IS NULL OR d.memory_class = ANY (p_classes))
        LIMIT v_exact_scan_limit
    );
BEGIN
    IF cardinality(v_candidate_ids) < v_exact_scan_limit THEN
        RETURN v_candidate_ids;
    END IF;
    v_candidate_ids := '{}';
    IF p_query_embedding IS NOT NULL THEN
        v_candidate_ids := memory.find_nearest_in_vector_index(
            p_owners, p_query_embedding, p_classes, p_audiences, p_now, v_candidate_limit
        );
        IF cardinality(v_candidate_ids) < v_candidate_limit THEN
            RETURN NULL;
        END IF;
        v_candidate_ids := v_candidate_ids
            || memory.find_nearest_by_segment(p_owners, p_query_embedding, p_classes, p_audiences, p_limit);
    END IF;
    v_candidate_ids := v_candidate_ids
        || memory.find_keyword_candidates(p_owners, p_query_terms, p_classes, p_audiences, v_candidate_limit);
    -- Add adjacent episodes, because an episode can rank by the scores of its neighbours alone.
    RETURN v_candidate_ids || ARRAY(
        SELECT unnest(ARRAY(
            SELECT neighbour.document_id FROM memory.documents neighbour
            WHERE neighbour.owner = d.owner AND neighbour.place BETWEEN d.place - 2 AND d.place + 2
        ))
        FROM memory.documents d WHERE d.document_id = ANY (v_candidate_ids) AND d.memory_class = 'Episodic'
    );
END
$$;

CREATE OR REPLACE FUNCTION memory.find_nearest_in_vector_index(
    p_owners uuid[], p_query_embedding halfvec, p_classes text[], p_audiences text[], p_now timestamptz, p_limit integer
) RETURNS bigint[]
LANGUAGE plpgsql STABLE SET enable_sort = off AS $$
BEGIN
    -- Set at run time, because only a superuser may put these in a function's SET clause before pgvector has loaded.
    PERFORM set_config('hnsw.iterative_scan', 'relaxed_order', true), set_config('hnsw.ef_search', '400', true);
    RETURN ARRAY(
        SELECT d.document_id FROM memory.documents d
        WHERE d.in_graph AND d.owner = ANY (p_owners) AND d.expires_at > p_now AND d.audience = ANY (p_audiences)
          AND (p_classes IS NULL OR d.memory_class = ANY (p_classes))
        ORDER BY d.embedding <#> p_query_embedding LIMIT p_limit
    );
END
$$;

-- Return the `p_limit` indexed documents that contain the most `p_query_terms`, weighting rare terms higher.
-- rank_documents() computes their exact BM25 scores.
CREATE OR REPLACE FUNCTION memory.find_keyword_candidates(
    p_owners uuid[], p_query_terms text[], p_classes text[], p_audiences text[], p_limit integer
) RETURNS bigint[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT keyword_matches.document_id
        FROM (
            SELECT p.document_id, sum(p.term_weight) AS weight
            FROM (
                SELECT p.document_id, 1 / ln(1 + CAST(count(*) OVER (PARTITION BY p.term) AS float8)) AS term_weight
                FROM memory.postings p WHERE p.owner = ANY (p_owners) AND p.term = ANY (p_query_terms)
            ) p
            GROUP BY p.document_id ORDER BY weight DESC, p.document_id DESC
        ) keyword_matches
        WHERE (
            SELECT d.in_graph AND d.audience = ANY (p_audiences)
                AND (p_classes IS NULL OR d.memory_class = ANY (p_classes))
            FROM memory.documents d WHERE d.document_id = keyword_matches.document_id
        )
        LIMIT p_limit
    );
END
$$;

-- Return the owners that have more than `above` documents, some of them not in the vector index.
-- This is an index-only scan, for the cross-tenant role.
CREATE OR REPLACE FUNCTION memory.list_owners_to_index(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE sql AS $$
    SELECT to_jsonb(d.owner) FROM memory.documents d GROUP BY d.owner
    HAVING count(*) > CAST(arguments -> 'above' AS integer) AND NOT bool_and(d.in_graph)
$$;

CREATE OR REPLACE FUNCTION memory.add_documents_to_vector_index(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE sql AS $$
    WITH moved AS (
        UPDATE memory.documents SET in_graph = true
        WHERE document_id = ANY (ARRAY(
            SELECT d.document_id FROM memory.documents d
            WHERE d.owner = CAST(arguments ->> 'owner' AS uuid) AND NOT d.in_graph AND d.settled
            LIMIT CAST(arguments -> 'limit' AS integer) FOR UPDATE SKIP LOCKED
        ))
        RETURNING 1
    )
    SELECT to_jsonb(count(*)) FROM moved
$$;
