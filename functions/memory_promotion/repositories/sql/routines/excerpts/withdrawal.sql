-- Keeps excerpts consistent with the memories that they state, and applies forget requests.

-- Return the excerpts that the sightings of `p_memory_id` quote. If `p_run_id` is set, use only that run's sighting.
-- Case and punctuation are ignored, because a quote may differ from its message in both.
CREATE OR REPLACE FUNCTION memory.find_quoted_excerpts(p_memory_id uuid, p_run_id text DEFAULT NULL) RETURNS uuid[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT e.excerpt_id
        FROM memory.sightings s, jsonb_to_recordset(s.quotes) AS q(message integer, text text), LATERAL (
            SELECT e.excerpt_id, regexp_replace(lower(q.text), '\W', '', 'g') AS quote,
                   (
                       SELECT regexp_replace(lower(d.text), '\W', '', 'g') FROM memory.documents d
                       WHERE d.excerpt_id = e.excerpt_id
                   ) AS text
            FROM memory.excerpts e
            WHERE e.tenant_id = s.tenant_id AND e.run_id = s.run_id AND e.message_index = q.message OFFSET 0
        ) e
        WHERE s.memory_id = p_memory_id AND s.run_id = coalesce(p_run_id, s.run_id) AND e.quote <> '' AND e.text <> ''
          AND (
              strpos(e.text, left(e.quote, 40)) > 0 OR strpos(e.text, right(e.quote, 40)) > 0
              OR strpos(e.quote, e.text) > 0
          )
    );
END
$$;

-- Return `p_excerpt_ids` plus the assistant's replies to them, because a reply often paraphrases the user's message.
CREATE OR REPLACE FUNCTION memory.get_excerpts_with_replies(p_excerpt_ids uuid[]) RETURNS uuid[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT unnest(p_excerpt_ids)
        UNION
        SELECT reply.excerpt_id FROM memory.documents d, LATERAL (
            SELECT r.excerpt_id FROM memory.documents r WHERE r.owner = d.owner AND r.place = d.place + 1 OFFSET 0
        ) reply
        WHERE d.excerpt_id = ANY (p_excerpt_ids)
          AND (SELECT e.role FROM memory.excerpts e WHERE e.excerpt_id = d.excerpt_id) <> 'assistant'
          AND (SELECT e.role FROM memory.excerpts e WHERE e.excerpt_id = reply.excerpt_id) = 'assistant'
    );
END
$$;

-- Return a regular expression for a decimal digit of any script in the Basic Multilingual Plane.
-- PostgreSQL's `\d`, unlike Python's, matches only ASCII digits.
CREATE OR REPLACE FUNCTION memory.get_digit_pattern() RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT '[0-9'
        '\u0660-\u0669\u06F0-\u06F9\u07C0-\u07C9\u0966-\u096F\u09E6-\u09EF\u0A66-\u0A6F\u0AE6-\u0AEF'
        '\u0B66-\u0B6F\u0BE6-\u0BEF\u0C66-\u0C6F\u0CE6-\u0CEF\u0D66-\u0D6F\u0DE6-\u0DEF\u0E50-\u0E59'
        '\u0ED0-\u0ED9\u0F20-\u0F29\u1040-\u1049\u1090-\u1099\u17E0-\u17E9\u1810-\u1819\u1946-\u194F'
        '\u19D0-\u19D9\u1A80-\u1A89\u1A90-\u1A99\u1B50-\u1B59\u1BB0-\u1BB9\u1C40-\u1C49\u1C50-\u1C59'
        '\uA620-\uA629\uA8D0-\uA8D9\uA900-\uA909\uA9D0-\uA9D9\uA9F0-\uA9F9\uAA50-\uAA59\uABF0-\uABF9'
        ']'
$$;

-- Return the first 6 characters of `p_term`, so that "allergy" and "allergic" match. A term that contains a digit or
-- one of `._+#-` is returned whole.
-- Unlike get_term_keys() in domain/excerpts/forget_rules.py, this also truncates a word with vowel signs, so that an
-- erasure finds its inflected forms. Compare a result only with other results of this routine.
CREATE OR REPLACE FUNCTION memory.get_term_key(p_term text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_term ~ ('[._+#-]|' || memory.get_digit_pattern()) THEN p_term ELSE left(p_term, 6) END
$$;

-- Return the documents of `p_owners` that contain at least the fraction `p_min_coverage` of `p_term_keys`.
CREATE OR REPLACE FUNCTION memory.find_documents_with_keys(p_owners uuid[], p_term_keys text[], p_min_coverage float8)
RETURNS SETOF bigint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT p.document_id FROM unnest(p_term_keys) term_key, LATERAL (
        SELECT p.document_id FROM memory.postings p
        WHERE p.owner = ANY (p_owners) AND p.term >= (term_key COLLATE "C")
          AND p.term <= ((term_key || chr(1114111)) COLLATE "C")
          AND memory.get_term_key(p.term) = (term_key COLLATE "C")
        OFFSET 0
    ) p
    GROUP BY p.document_id HAVING count(DISTINCT term_key) >= p_min_coverage * cardinality(p_term_keys);
END
$$;

-- Return whether the cosine similarity of two embeddings is at least 0.35. Callers use this to reject a chance match of
-- terms. Return true if either is NULL, as it is between a change of embedder and the reindex.
CREATE OR REPLACE FUNCTION memory.is_similar(p_first_embedding halfvec, p_second_embedding halfvec) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN coalesce(-(p_first_embedding <#> p_second_embedding) >= 0.35, true);
END
$$;

-- Return the term keys of the text of `p_memory_id`. Terms that occur only in its subject or predicate are excluded,
-- because the speaker may not have said them.
CREATE OR REPLACE FUNCTION memory.list_stated_term_keys(p_memory_id uuid) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT memory.get_term_key(p.term) FROM memory.memories m, memory.documents d,
            LATERAL (SELECT p.term FROM memory.postings p WHERE p.document_id = d.document_id OFFSET 0) p
        WHERE m.memory_id = p_memory_id AND d.memory_id = p_memory_id AND p.term <> 'user'
          AND (strpos(lower(concat_ws(' ', m.subject, m.predicate)), p.term) = 0 OR strpos(lower(d.text), p.term) > 0)
    );
END
$$;

-- Return the excerpts that state `p_memory_id`: those that it quotes, those of its contributors that contain most of
-- its term keys, and the assistant's replies to both. A term match in a run without a sighting of the memory must also
-- satisfy is_similar().
CREATE OR REPLACE FUNCTION memory.find_stating_excerpts(p_memory_id uuid) RETURNS uuid[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_min_coverage CONSTANT float8 := 0.75;
    v_embedding halfvec := (SELECT d.embedding FROM memory.documents d WHERE d.memory_id = p_memory_id);
    v_term_keys text[] := memory.list_stated_term_keys(p_memory_id);
    v_run_ids text[];
    v_owners uuid[];
BEGIN
    SELECT array_agg(s.run_id), array_agg(DISTINCT memory.get_run_excerpt_owner(to_jsonb(s) - 'quotes'))
    INTO v_run_ids, v_owners
    FROM memory.sightings s WHERE s.memory_id = p_memory_id;
    RETURN memory.get_excerpts_with_replies(memory.find_quoted_excerpts(p_memory_id) || ARRAY(
        SELECT d.excerpt_id
        FROM memory.find_documents_with_keys(v_owners, v_term_keys, v_min_coverage) matched(document_id),
            LATERAL (SELECT * FROM memory.documents d WHERE d.document_id = matched.document_id LIMIT 1) d
        WHERE (d.excerpt_id IS NOT NULL AND memory.is_similar(d.embedding, v_embedding))
           OR (SELECT e.run_id FROM memory.excerpts e WHERE e.excerpt_id = d.excerpt_id) = ANY (v_run_ids)
    ));
END
$$;

-- Withdraw `p_excerpt_ids` and delete their documents. Return the ids that were not already withdrawn.
CREATE OR REPLACE FUNCTION memory.withdraw_excerpts(p_excerpt_ids uuid[]) RETURNS uuid[]
LANGUAGE plpgsql AS $$
DECLARE
    v_withdrawn_ids uuid[];
BEGIN
    WITH withdrawn AS (
        UPDATE memory.excerpts e
        SET is_withdrawn = true, speaker = NULL, turn_digest = NULL, correction_threshold = NULL
        WHERE e.excerpt_id = ANY (p_excerpt_ids) AND NOT e.is_withdrawn
        RETURNING e.excerpt_id
    )
    SELECT coalesce(array_agg(excerpt_id), '{}') INTO v_withdrawn_ids FROM withdrawn;
    PERFORM memory.delete_excerpt_documents(v_withdrawn_ids);
    RETURN v_withdrawn_ids;
END
$$;

-- Withdraw the excerpts that state `p_memory_ids`, and return their ids.
-- Called by commit_changes() with `ChangeSet.withdrawn_memory_ids`.
CREATE OR REPLACE FUNCTION memory.withdraw_stating_excerpts(p_memory_ids uuid[]) RETURNS uuid[]
LANGUAGE plpgsql AS $$
DECLARE
    v_caller_owners text := memory.caller('owners');
    v_excerpt_ids uuid[];
BEGIN
    -- Only tenant-wide oversight can read other owners' postings. A reviewer who is limited to projects needs the
    -- postings of these memories and their excerpts, so extend `memory.owners` until this routine returns.
    IF memory.caller('oversight') = 'projects' THEN
        PERFORM set_config('memory.owners', CAST(memory.caller_owners() || ARRAY(
            SELECT m.owner FROM memory.memories m WHERE m.memory_id = ANY (p_memory_ids)
            UNION SELECT memory.get_run_excerpt_owner(to_jsonb(s) - 'quotes') FROM memory.sightings s
            WHERE s.memory_id = ANY (p_memory_ids)
        ) AS text), true);
    END IF;
    v_excerpt_ids := memory.withdraw_excerpts(ARRAY(
        SELECT unnest(memory.find_stating_excerpts(memory_id)) FROM unnest(p_memory_ids) memory_id
    ));
    PERFORM set_config('memory.owners', v_caller_owners, true);
    RETURN v_excerpt_ids;
END
$$;

-- Copy the `valid_to` of each memory in `p_memory_ids` to `outdated_by` of its quoted excerpts and their replies.
-- A NULL `valid_to` removes the entry. Called by a commit that supersedes or restores memories.
CREATE OR REPLACE FUNCTION memory.mark_outdated_excerpts(p_memory_ids uuid[]) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    v_memory record;
    v_excerpt_ids uuid[];
BEGIN
    FOR v_memory IN SELECT m.memory_id, m.valid_to FROM memory.memories m WHERE m.memory_id = ANY (p_memory_ids) LOOP
        v_excerpt_ids := memory.find_quoted_excerpts(v_memory.memory_id);
        CONTINUE WHEN v_excerpt_ids = '{}';
        v_excerpt_ids := memory.get_excerpts_with_replies(v_excerpt_ids);
        UPDATE memory.excerpts e
        SET outdated_by = jsonb_strip_nulls(e.outdated_by || jsonb_build_object(v_memory.memory_id, v_memory.valid_to))
        WHERE e.excerpt_id = ANY (v_excerpt_ids);
    END LOOP;
    RETURN true;
END
$$;

-- Withdraw those of `p_excerpt_ids` that state an archived, revoked or rejected memory, and mark the excerpts of
-- superseded memories as outdated. During a reindex or a race, the trace received at `p_received_at` can be processed
-- after a memory that it states has ended.
CREATE OR REPLACE FUNCTION memory.apply_ended_memories(access jsonb, p_received_at timestamptz, p_excerpt_ids uuid[])
RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    v_ended_ids uuid[];
    v_superseded_ids uuid[];
    -- True if the gate rejected a statement of this run because its memory was revoked or rejected earlier.
    v_has_blocked_statement boolean := EXISTS (
        SELECT FROM memory.gate_results g
        WHERE g.tenant_id = access ->> 'tenant_id' AND g.run_id = access ->> 'run_id'
          AND g.reason = 'previously_rejected'
    );
BEGIN
    SELECT array_agg(m.memory_id) FILTER (WHERE m.end_reason <> 'superseded'),
           array_agg(m.memory_id) FILTER (WHERE m.end_reason = 'superseded' AND m.memory_class <> 'Episodic')
    INTO v_ended_ids, v_superseded_ids
    FROM (
        SELECT s.memory_id FROM memory.sightings s
        WHERE s.tenant_id = access ->> 'tenant_id' AND s.run_id = access ->> 'run_id'
        UNION
        SELECT m.memory_id FROM memory.memories m
        WHERE m.owner = memory.owner_key(access ->> 'tenant_id', 'User', access ->> 'user_id', access ->> 'agent_id')
          AND m.end_reason IS NOT NULL AND m.end_reason <> 'superseded'
          AND (m.renewed_at >= p_received_at OR v_has_blocked_statement)
    ) related, LATERAL (SELECT * FROM memory.memories m WHERE m.memory_id = related.memory_id LIMIT 1) m
    WHERE m.end_reason IN ('archived', 'revoked', 'rejected', 'superseded')
      AND (m.renewed_at >= p_received_at OR (v_has_blocked_statement AND m.end_reason IN ('revoked', 'rejected')))
      -- Skip a memory that was ended by a forget request older than the trace. A reindex applies such a request late,
      -- and what the user stated after the request must be retained.
      AND NOT EXISTS (
          SELECT FROM memory.forget_rules f
          WHERE f.owner = ANY (memory.get_excerpt_owners()) AND f.requested_at <= p_received_at
            AND m.memory_id = ANY (f.memory_ids)
      );
    IF v_ended_ids IS NOT NULL THEN
        PERFORM memory.withdraw_excerpts(ARRAY(
            SELECT unnest(memory.find_stating_excerpts(memory_id)) FROM unnest(v_ended_ids) memory_id
            INTERSECT SELECT unnest(p_excerpt_ids)
        ));
    END IF;
    IF v_superseded_ids IS NOT NULL THEN
        PERFORM memory.mark_outdated_excerpts(v_superseded_ids);
    END IF;
    RETURN true;
END
$$;

-- Store the run's `private_turns`, before the commit of a trace.
-- Return false if another trace has changed them since `private_turns_read` was read.
CREATE OR REPLACE FUNCTION memory.store_private_turns(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.set_writer_context(access);
    UPDATE memory.runs r SET private_turns = nullif(arguments -> 'private_turns', 'null')
    WHERE r.tenant_id = access ->> 'tenant_id' AND r.run_id = access ->> 'run_id'
      AND coalesce(r.private_turns, 'null') = arguments -> 'private_turns_read';
    RETURN NEXT to_jsonb(FOUND);
END
$$;
