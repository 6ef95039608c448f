-- Loads the excerpts that are served with ranked memories and excerpts.

-- Return the links of each memory or excerpt in `p_document_ids`, then every excerpt that is ranked or linked.
-- `context_ids` are the excerpts with the question that the item answers and the text that frames the item.
-- `correction_ids` are the excerpts with the user's later, similar statements that report a change.
CREATE OR REPLACE FUNCTION memory.load_linked_excerpts(p_document_ids bigint[], arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_max_corrections CONSTANT integer := 3;
    v_max_assistant_items CONSTANT integer := 5;
    v_max_result_bytes CONSTANT integer := 220000;
    v_owners uuid[] := memory.get_excerpt_owners();
    v_as_of timestamptz := arguments ->> 'as_of';
    -- `baseline`, the cosine similarity of unrelated texts, plus a fifth of its distance to 1.
    v_min_similarity float8 := 0.2 + 0.8 * coalesce(CAST(arguments ->> 'baseline' AS float8), 0.2);
    v_settings jsonb;
BEGIN
    IF p_document_ids = '{}' OR NOT EXISTS (SELECT FROM memory.documents d WHERE d.owner = ANY (v_owners)) THEN
        RETURN;
    END IF;
    v_settings := memory.get_tenant_settings() -> 'settings';
    RETURN QUERY
    WITH items AS MATERIALIZED (
        SELECT ranked.rank, d.*, e.context_ids,
               -- The assistant may repeat a user's outdated statement, so its first v_max_assistant_items excerpts get
               -- corrections, like every other item.
               e.role IS DISTINCT FROM 'assistant'
                   OR count(*) FILTER (WHERE e.role = 'assistant') OVER (ORDER BY ranked.rank) <= v_max_assistant_items
                   AS needs_corrections
        FROM unnest(p_document_ids) WITH ORDINALITY ranked(document_id, rank), LATERAL (
            SELECT d.document_id, d.memory_id, d.excerpt_id, d.owner, d.place, d.valid_from, d.embedding,
                   d.constraint_score
            FROM memory.documents d WHERE d.document_id = ranked.document_id LIMIT 1
        ) d LEFT JOIN LATERAL (
            SELECT e.role, e.context_ids FROM memory.excerpts e WHERE e.excerpt_id = d.excerpt_id LIMIT 1
        ) e ON true
    ), correcting_excerpts AS MATERIALIZED (
        SELECT e.excerpt_id, e.correction_threshold, e.may_correct_previous_turn, d.*
        FROM memory.excerpts e, LATERAL (
            SELECT d.document_id, d.place, d.valid_from, d.embedding FROM memory.documents d
            WHERE d.excerpt_id = e.excerpt_id LIMIT 1
        ) d
        WHERE e.owner = ANY (v_owners) AND e.correction_threshold IS NOT NULL
          AND coalesce(d.valid_from <= v_as_of, true)
    ), short_statements AS MATERIALIZED (
        SELECT d.excerpt_id, d.document_id, d.valid_from, d.embedding FROM memory.documents d
        WHERE d.owner = ANY (v_owners) AND d.statement IS NOT NULL AND d.term_count <= 8 AND d.constraint_score < 1
          AND coalesce(d.valid_from <= v_as_of, true)
        ORDER BY d.document_id DESC LIMIT 300
    ), links AS MATERIALIZED (
        SELECT i.rank, coalesce(i.memory_id, i.excerpt_id) AS item_id, i.excerpt_id,
               coalesce(i.context_ids, memory.find_origin_excerpts(i.memory_id)) AS context_ids,
               ARRAY(
                   SELECT c.excerpt_id FROM correcting_excerpts c, LATERAL (
                       SELECT CASE WHEN c.may_correct_previous_turn AND c.place - i.place IN (1, 2) THEN 1
                                   ELSE -(c.embedding <#> i.embedding) END AS similarity OFFSET 0
                   ) pair
                   -- A memory's document is inserted after the excerpts of its run, so `document_id` does not order a
                   -- memory relative to them.
                   WHERE i.needs_corrections
                     AND (
                         c.valid_from > i.valid_from
                         OR (c.valid_from = i.valid_from AND (i.memory_id IS NOT NULL OR c.document_id > i.document_id))
                     )
                     AND pair.similarity >= c.correction_threshold - 0.001
                   ORDER BY pair.similarity DESC LIMIT v_max_corrections
               ) || ARRAY(
                   -- For a constraint, also link the most similar later short statement. A constraint is served for
                   -- every query, and its correction may neither match the query nor contain a phrase that reports a
                   -- change.
                   SELECT s.excerpt_id FROM short_statements s
                   WHERE i.constraint_score >= 1 AND (s.valid_from, s.document_id) > (i.valid_from, i.document_id)
                     AND -(s.embedding <#> i.embedding) >= v_min_similarity
                   ORDER BY s.embedding <#> i.embedding LIMIT 1
               ) AS correction_ids
        FROM items i
    ), excerpts AS (
        SELECT referenced.rank, jsonb_build_object(
            'excerpt_id', e.excerpt_id, 'run_id', e.run_id, 'role', e.role, 'speaker', e.speaker, 'text', d.text,
            'occurred_at', d.valid_from, 'sequence', d.document_id, 'context_ids', e.context_ids,
            'is_framed', e.is_framed, 'has_instruction_flag', e.has_instruction_flag,
            'outdated', e.outdated_by <> '{}' AND EXISTS (
                SELECT FROM jsonb_each_text(e.outdated_by) o
                WHERE coalesce(CAST(o.value AS timestamptz) <= v_as_of, true)
            )
        ) AS excerpt
        FROM (
            SELECT id, min(l.rank) AS rank FROM links l, unnest(l.excerpt_id || l.context_ids || l.correction_ids) id
            GROUP BY id
        ) referenced,
            LATERAL (SELECT * FROM memory.excerpts e WHERE e.excerpt_id = referenced.id LIMIT 1) e,
            LATERAL (
                SELECT d.text, d.valid_from, d.document_id FROM memory.documents d
                WHERE d.excerpt_id = referenced.id LIMIT 1
            ) d
        WHERE e.owner = ANY (v_owners) AND memory.has_excerpts_enabled(v_settings, e.project_id)
          AND coalesce(d.valid_from <= v_as_of, true)
    )
    SELECT jsonb_build_object('links', jsonb_build_object(
        'item_id', l.item_id, 'context_ids', l.context_ids, 'correction_ids', l.correction_ids
    ))
    FROM links l WHERE l.context_ids <> '{}' OR l.correction_ids <> '{}'
    UNION ALL
    -- The Data API limits a result to 1 MiB. Omit the lowest-ranked excerpts past v_max_result_bytes.
    SELECT jsonb_build_object('excerpt', with_size.excerpt) FROM (
        SELECT x.excerpt,
               sum(octet_length(CAST(x.excerpt AS text))) OVER (ORDER BY x.rank ROWS UNBOUNDED PRECEDING)
                   AS total_byte_count
        FROM excerpts x
    ) with_size WHERE with_size.total_byte_count <= v_max_result_bytes;
END
$$;

-- Return up to two excerpts that `p_memory_id` quotes in its origin run, with their `context_ids`. Return none unless
-- the user said the memory and has not confirmed it. A tentative memory (a slot but no cardinality) may be role-play or
-- quoted text, so also return the first user excerpt of the quoted message and of the run.
CREATE OR REPLACE FUNCTION memory.find_origin_excerpts(p_memory_id uuid) RETURNS uuid[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_memory record;
    v_source_ids uuid[];
BEGIN
    SELECT m.tenant_id, m.origin_run_id, m.slot IS NOT NULL AND m.cardinality IS NULL AS is_tentative INTO v_memory
    FROM memory.memories m WHERE m.memory_id = p_memory_id AND m.user_said AND NOT m.user_confirmed;
    IF NOT FOUND THEN
        RETURN '{}';
    END IF;
    v_source_ids := (memory.find_quoted_excerpts(p_memory_id, v_memory.origin_run_id))[:2];
    RETURN ARRAY(
        SELECT unnest(e.context_ids || e.excerpt_id) FROM memory.excerpts e WHERE e.excerpt_id = ANY (v_source_ids)
        UNION
        SELECT (
            SELECT o.excerpt_id FROM memory.excerpts o
            WHERE o.tenant_id = v_memory.tenant_id AND o.run_id = v_memory.origin_run_id
              AND o.message_index >= first_index AND o.role = 'user'
            ORDER BY o.message_index, (SELECT d.document_id FROM memory.documents d WHERE d.excerpt_id = o.excerpt_id)
            LIMIT 1
        )
        FROM memory.excerpts e, unnest(ARRAY[0, e.message_index]) first_index
        WHERE v_memory.is_tentative AND e.excerpt_id = ANY (v_source_ids) AND e.role = 'user'
    );
END
$$;
