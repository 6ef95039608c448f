-- Finds what was derived from the text of an erased memory, and keeps that text out of the runs that stated it.

-- Return the memories that a run stated, with their documents. A Deleted memory has no sighting and no document.
CREATE OR REPLACE FUNCTION memory.list_run_documents(p_run_id text)
RETURNS TABLE (memory_id uuid, document_id bigint, memory_class text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_tenant_id text := memory.caller('tenant');
BEGIN
    RETURN QUERY
    SELECT run_memories.memory_id, d.document_id, d.memory_class
    FROM (
        SELECT s.memory_id FROM memory.sightings s WHERE s.tenant_id = v_tenant_id AND s.run_id = p_run_id
        UNION SELECT m.memory_id FROM memory.memories m WHERE m.tenant_id = v_tenant_id AND m.origin_run_id = p_run_id
        UNION
        SELECT g.memory_id FROM memory.gate_results g
        WHERE g.tenant_id = v_tenant_id AND g.run_id = p_run_id AND g.outcome = 'reconfirmed'
    ) run_memories
    LEFT JOIN LATERAL (
        SELECT d.document_id, d.memory_class FROM memory.documents d WHERE d.memory_id = run_memories.memory_id LIMIT 1
    ) d ON true;
END
$$;

-- Return the term keys of the memories in `p_memory_ids` that `p_run_id` stated.
-- Return NULL if any of those memories is Deleted, because its terms are unknown.
CREATE OR REPLACE FUNCTION memory.find_erased_term_keys(p_memory_ids uuid[], p_run_id text) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        WITH run_memories AS MATERIALIZED (
            SELECT r.memory_id = ANY (p_memory_ids) AS is_erased, r.document_id, r.memory_class
            FROM memory.list_run_documents(p_run_id) r
        )
        SELECT ARRAY(
            SELECT memory.get_term_key(p.term)
            FROM run_memories m,
                LATERAL (SELECT p.term FROM memory.postings p WHERE p.document_id = m.document_id OFFSET 0) p
            -- Exclude a term that a retained fact or procedure of the run also has.
            -- Retained episodes are ignored, because they may quote the erased text.
            WHERE (m.is_erased OR m.memory_class <> 'Episodic') AND length(p.term) > 1 AND p.term NOT IN ('user', 'not')
            GROUP BY 1 HAVING bool_and(m.is_erased)
        )
        WHERE NOT EXISTS (SELECT FROM run_memories m WHERE m.is_erased AND m.document_id IS NULL)
    );
END
$$;

-- Remove the invisible characters of `p_text`, and map fullwidth forms, hyphens and no-break spaces to ASCII.
-- normalize() would take quadratic time on a long sequence of combining marks.
CREATE OR REPLACE FUNCTION memory.normalize_number_characters(p_text text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT translate(
        regexp_replace(p_text, '[\u00AD\u061C\u200C-\u200F\u202A-\u202E\u2060-\u206F\uFEFF]', '', 'g'),
        '０１２３４５６７８９（），．／－' || U&'\2010\2011\00A0\2007\202F',
        '0123456789(),./-' || '--   '
    )
$$;

-- Remove the separators between the digits of `p_text`.
CREATE OR REPLACE FUNCTION memory.join_digit_groups(p_text text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT regexp_replace(
        memory.normalize_number_characters(p_text),
        '(?<=' || memory.get_digit_pattern() || ')[\s(),./-]{1,2}(?=' || memory.get_digit_pattern() || ')', '', 'g'
    )
$$;

-- Return the last 7 digits of each long number in `p_text`, ignoring its grouping and prefix.
-- Must agree with domain/promotion/identifying_values.py.
CREATE OR REPLACE FUNCTION memory.list_number_suffixes(p_text text) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(
        SELECT substr(digits, g.end_offset - 6, 7)
        FROM regexp_matches(
                memory.normalize_number_characters(p_text),
                format('%1$s+(?:[\s(),./-]{1,2}%1$s+)*', memory.get_digit_pattern()), 'g'
            ) sequence_match,
            regexp_replace(sequence_match[1], '[\s(),./-]', '', 'g') digits,
            LATERAL (
                SELECT length(parts[1]) AS digit_count, parts[2] AS separator,
                       CAST(sum(length(parts[1])) OVER (ORDER BY group_index) AS integer) AS end_offset
                FROM regexp_matches(sequence_match[1], '([^\s(),./-]+)([\s(),./-]*)', 'g')
                    WITH ORDINALITY group_matches(parts, group_index)
            ) g
        -- A sequence of digit groups can be a list of numbers, so a number can also end before the last group.
        WHERE g.end_offset >= 7 AND (
            g.separator = '' OR g.separator ~ '[,/(]' OR g.digit_count >= 7 OR length(digits) - g.end_offset >= 7
        )
    )
$$;

-- Return a regular expression for the number suffixes that occur in `p_memory_ids`, and in no retained fact or
-- procedure of `p_run_id`. Return NULL if there are none.
CREATE OR REPLACE FUNCTION memory.build_erased_number_pattern(p_memory_ids uuid[], p_run_id text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT string_agg(erased.suffix, '|') FROM (
            SELECT suffix FROM memory.list_run_documents(p_run_id) r,
                unnest(
                    memory.list_number_suffixes((SELECT d.text FROM memory.documents d WHERE d.memory_id = r.memory_id))
                ) suffix
            WHERE r.memory_id = ANY (p_memory_ids) OR r.memory_class <> 'Episodic'
            GROUP BY suffix HAVING bool_and(r.memory_id = ANY (p_memory_ids))
        ) erased
    );
END
$$;

-- Return the episodes of `p_run_id` that were derived from the text of a memory in `p_memory_ids`.
CREATE OR REPLACE FUNCTION memory.find_run_derived_episodes(p_memory_ids uuid[], p_run_id text) RETURNS SETOF uuid
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_erased_keys text[] := memory.find_erased_term_keys(p_memory_ids, p_run_id);
    v_number_pattern text := memory.build_erased_number_pattern(p_memory_ids, p_run_id);
BEGIN
    RETURN QUERY
    WITH run_memories AS MATERIALIZED (
        SELECT r.memory_id, r.memory_class, r.memory_id = ANY (p_memory_ids) AS is_erased,
               ARRAY(
                   SELECT CAST(q ->> 'message' AS integer) FROM memory.sightings s, jsonb_array_elements(s.quotes) q
                   WHERE s.memory_id = r.memory_id AND s.run_id = p_run_id
               ) AS quoted_messages,
               ARRAY(
                   SELECT memory.get_term_key(p.term) FROM memory.postings p
                   WHERE p.document_id = r.document_id AND p.term <> 'user'
               ) AS term_keys
        FROM memory.list_run_documents(p_run_id) r WHERE r.memory_class = 'Episodic' OR r.memory_id = ANY (p_memory_ids)
    ), erased_memories AS MATERIALIZED (
        SELECT *, memory.list_stated_term_keys(memory_id) AS stated_keys FROM run_memories WHERE is_erased
    )
    SELECT episode.memory_id FROM run_memories episode
    WHERE NOT episode.is_erased AND CASE
        -- An episode with quotes was extracted from the trace, and may paraphrase any message that it quotes.
        WHEN episode.quoted_messages <> '{}' THEN
            v_erased_keys IS NULL OR episode.term_keys && v_erased_keys
            OR episode.quoted_messages && ARRAY(SELECT unnest(e.quoted_messages) FROM erased_memories e)
            OR (
                SELECT memory.join_digit_groups(d.text) ~ v_number_pattern FROM memory.documents d
                WHERE d.memory_id = episode.memory_id
            )
        -- An episode without quotes was submitted as an observation. It counts as derived only if it has every term key
        -- of an erased fact or procedure.
        ELSE EXISTS (
            SELECT FROM erased_memories e
            WHERE e.memory_class <> 'Episodic' AND e.stated_keys <> '{}' AND e.stated_keys <@ episode.term_keys
        )
    END;
END
$$;

-- Return whether all of `p_term_keys` closely follow "you", "your" or "user" in `p_text`, as in "since you are vegan".
CREATE OR REPLACE FUNCTION memory.is_attributed_to_user(p_text text, p_term_keys text[]) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_tokens text[] := regexp_split_to_array(lower(p_text), '\W+');
BEGIN
    RETURN EXISTS (
        SELECT FROM generate_subscripts(v_tokens, 1) token_index
        WHERE v_tokens[token_index] IN ('you', 'your', 'user') AND NOT EXISTS (
            SELECT FROM unnest(p_term_keys) term_key
            -- Strip a trailing "i" from the key, because the stemmer turns a final "y" into "i".
            WHERE strpos(
                ' ' || array_to_string(v_tokens[token_index + 1 : token_index + 1 + 2 * cardinality(p_term_keys)], ' '),
                ' ' || rtrim(term_key, 'i')
            ) = 0
        )
    );
END
$$;

-- Return the extracted episodes of `p_owners` that repeat the fact or procedure `p_memory_id`.
-- Only episodes of the memory's contributors that no other run has stated are returned.
CREATE OR REPLACE FUNCTION memory.find_repeating_episodes(p_memory_id uuid, p_owners uuid[]) RETURNS SETOF uuid
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- With this many term keys, a match of all keys is conclusive. Fewer keys can match by chance, as "cat" does in the
    -- tool output "cat: permission denied".
    v_conclusive_key_count CONSTANT integer := 4;
    v_term_keys text[] := memory.list_stated_term_keys(p_memory_id);
    v_embedding halfvec := (SELECT d.embedding FROM memory.documents d WHERE d.memory_id = p_memory_id);
    v_user_ids text[] := ARRAY(SELECT DISTINCT s.user_id FROM memory.sightings s WHERE s.memory_id = p_memory_id);
BEGIN
    RETURN QUERY
    SELECT m.memory_id
    FROM memory.find_documents_with_keys(p_owners, v_term_keys, 1) matched(document_id),
        LATERAL (SELECT * FROM memory.documents d WHERE d.document_id = matched.document_id LIMIT 1) d,
        LATERAL (SELECT * FROM memory.memories m WHERE m.memory_id = d.memory_id LIMIT 1) m
    WHERE m.memory_class = 'Episodic' AND m.reconfirmations = 0 AND m.user_id = ANY (v_user_ids)
      AND (
          SELECT s.quotes <> '[]' FROM memory.sightings s WHERE s.memory_id = m.memory_id AND s.run_id = m.origin_run_id
      )
      AND (
          cardinality(v_term_keys) >= v_conclusive_key_count OR memory.is_attributed_to_user(d.text, v_term_keys)
          -- With only one term key, that term alone can cause the similarity, so the episode's run must also have been
          -- served the memory or have used it.
          OR (memory.is_similar(d.embedding, v_embedding) AND (cardinality(v_term_keys) > 1 OR EXISTS (
              SELECT FROM memory.traces t
              WHERE t.tenant_id = m.tenant_id AND t.run_id = m.origin_run_id AND p_memory_id = ANY (t.served_memory_ids)
              UNION ALL
              SELECT FROM memory.uses u WHERE u.memory_id = p_memory_id AND u.run_id = m.origin_run_id
          )))
      );
END
$$;

-- Return the episodes that were derived from the target memories of `p_subject`, which the erasure also deletes.
-- An episode is retained if it was also stated by a run that stated no target.
CREATE OR REPLACE FUNCTION memory.find_derived_episodes(p_subject jsonb) RETURNS uuid[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_memory_ids uuid[] := memory.parse_uuid_array(p_subject -> 'targets');
    v_run_ids text[] := memory.list_subject_run_ids(p_subject, '', NULL);
    v_tenant_id text := memory.caller('tenant');
    v_owners uuid[];
BEGIN
    v_owners := ARRAY(
        SELECT memory.owner_key(v_tenant_id, 'User', contributor.user_id, agent.agent_id)
        FROM (SELECT DISTINCT s.user_id FROM memory.sightings s WHERE s.memory_id = ANY (v_memory_ids)) contributor,
            LATERAL (
                SELECT DISTINCT s.agent_id FROM memory.sightings s
                WHERE s.tenant_id = v_tenant_id AND s.user_id = contributor.user_id
            ) agent
    );
    RETURN ARRAY(
        SELECT episode_id
        FROM unnest(v_run_ids) stating_run_id, memory.find_run_derived_episodes(v_memory_ids, stating_run_id) episode_id
        WHERE NOT EXISTS (
            SELECT FROM memory.sightings s WHERE s.memory_id = episode_id AND s.run_id <> ALL (v_run_ids) OFFSET 0
        )
        UNION
        SELECT episode_id FROM memory.memories m, memory.find_repeating_episodes(m.memory_id, v_owners) episode_id
        WHERE m.memory_id = ANY (v_memory_ids) AND m.memory_class <> 'Episodic' AND episode_id <> ALL (v_memory_ids)
    );
END
$$;

-- Return the run `run_id`, the artifact keys of its traces, then as many of the erased memories that it stated as fit
-- in one result.
CREATE OR REPLACE FUNCTION memory.load_erased_statements(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_tenant_id text := access ->> 'tenant_id';
    v_run_id text := arguments ->> 'run_id';
    v_memory_ids uuid[] := memory.parse_uuid_array(arguments -> 'subject' -> 'targets');
    v_byte_count integer := 0;
    v_item jsonb;
    v_stated_ids uuid[];
BEGIN
    PERFORM memory.require_active_erasure(access, arguments);
    v_stated_ids := ARRAY(
        SELECT r.memory_id FROM memory.list_run_documents(v_run_id) r WHERE r.memory_id = ANY (v_memory_ids)
    );
    IF v_stated_ids = '{}' THEN
        -- The run stated no target memory, so use the targets whose term keys all occur in one of its episodes.
        v_stated_ids := ARRAY(
            SELECT m.memory_id FROM memory.memories m WHERE m.memory_id = ANY (v_memory_ids) AND m.state <> 'Deleted'
              AND EXISTS (
                SELECT FROM memory.list_run_documents(v_run_id) r
                WHERE r.memory_class = 'Episodic'
                  AND memory.list_stated_term_keys(m.memory_id) <@ memory.list_stated_term_keys(r.memory_id)
              )
        );
    END IF;
    RETURN QUERY
    SELECT jsonb_build_object('run', to_jsonb(r)) FROM memory.runs r
    WHERE r.tenant_id = v_tenant_id AND r.run_id = v_run_id;
    RETURN QUERY
    SELECT jsonb_build_object('trace_ref', t.trace_ref) FROM memory.traces t
    WHERE t.tenant_id = v_tenant_id AND t.run_id = v_run_id;
    FOR v_item IN
        SELECT jsonb_build_object(
            'text', (SELECT d.text FROM memory.documents d WHERE d.memory_id = r.memory_id),
            'wording_ref', s.wording_ref, 'quotes', coalesce(s.quotes, '[]')
        )
        FROM unnest(v_stated_ids) r(memory_id)
        LEFT JOIN LATERAL (
            SELECT * FROM memory.sightings s WHERE s.memory_id = r.memory_id AND s.run_id = v_run_id LIMIT 1
        ) s ON true
    LOOP
        v_byte_count := v_byte_count + octet_length(CAST(v_item AS text));
        IF NOT memory.is_within_size_limit(v_byte_count) THEN
            -- A statement with a null `text` tells the caller that the erased text is not completely known.
            RETURN NEXT '{"statement": {"text": null, "wording_ref": null, "quotes": []}}';
            RETURN;
        END IF;
        RETURN NEXT jsonb_build_object('statement', v_item);
    END LOOP;
END
$$;

-- Return the keys in `term_keys` that a retained fact or procedure of the run also has.
CREATE OR REPLACE FUNCTION memory.find_retained_term_keys(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_memory_ids uuid[] := memory.parse_uuid_array(arguments -> 'subject' -> 'targets');
    v_key_length integer := arguments -> 'key_length';
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN QUERY
    SELECT to_jsonb(retained.term_key) FROM (
        SELECT jsonb_array_elements_text(arguments -> 'term_keys') COLLATE "C"
        INTERSECT
        SELECT unnest(ARRAY[p.term, left(p.term, v_key_length)]) COLLATE "C"
        FROM memory.list_run_documents(arguments ->> 'run_id') r,
            LATERAL (SELECT p.term FROM memory.postings p WHERE p.document_id = r.document_id OFFSET 0) p
        WHERE r.memory_class <> 'Episodic' AND r.memory_id <> ALL (v_memory_ids)
    ) retained(term_key);
END
$$;

-- Return the quotes and metadata of the run's sightings after `after_memory_id`, as many as fit in one result.
CREATE OR REPLACE FUNCTION memory.list_run_annotations(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN QUERY
    SELECT with_size.item FROM (
        SELECT a.memory_id, to_jsonb(a) AS item,
               sum(octet_length(CAST(to_jsonb(a) AS text))) OVER (ORDER BY a.memory_id) AS total_byte_count
        FROM (
            SELECT s.memory_id, s.quotes, s.other_metadata,
                   coalesce((
                       SELECT m.metadata FROM memory.memories m
                       WHERE m.memory_id = s.memory_id AND m.origin_run_id = s.run_id
                   ), '{}') AS metadata,
                   EXISTS (
                       SELECT FROM memory.citations c WHERE c.memory_id = s.memory_id AND c.quote IS NOT NULL OFFSET 0
                   ) AS has_citation_quotes
            FROM memory.sightings s
            WHERE s.tenant_id = access ->> 'tenant_id' AND s.run_id = arguments ->> 'run_id'
              AND s.memory_id > CAST(arguments ->> 'after_memory_id' AS uuid)
        ) a
        WHERE a.quotes <> '[]' OR a.other_metadata <> '[]' OR a.metadata <> '{}' OR a.has_citation_quotes
    ) with_size
    WHERE memory.is_within_size_limit(with_size.total_byte_count) ORDER BY with_size.memory_id;
END
$$;

-- Delete the quotes, citation quotes and metadata entries that `sightings` lists for the run `run_id`.
-- They are matched by value, so that concurrent erasures do not undo each other's deletions.
CREATE OR REPLACE FUNCTION memory.delete_run_annotations(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_erased_annotations record;
BEGIN
    PERFORM memory.require_active_erasure(access, arguments);
    FOR v_erased_annotations IN
        SELECT * FROM jsonb_to_recordset(arguments -> 'sightings') AS g(
            memory_id uuid, quotes jsonb, citation_quotes text[], metadata_entries jsonb[]
        )
    LOOP
        UPDATE memory.sightings s SET
            quotes = to_jsonb(ARRAY(
                SELECT q FROM jsonb_array_elements(s.quotes) q
                WHERE NOT v_erased_annotations.quotes @> jsonb_build_array(q - 'role')
            )),
            other_metadata = to_jsonb(ARRAY(
                SELECT jsonb_object_agg(entry.key, entry.value)
                FROM jsonb_array_elements(s.other_metadata) WITH ORDINALITY other(metadata, item_index),
                    jsonb_each(other.metadata) entry
                WHERE jsonb_build_object(entry.key, entry.value) <> ALL (v_erased_annotations.metadata_entries)
                GROUP BY other.item_index ORDER BY other.item_index
            ))
        WHERE s.memory_id = v_erased_annotations.memory_id AND s.run_id = arguments ->> 'run_id';
        UPDATE memory.citations c SET quote = NULL
        WHERE c.memory_id = v_erased_annotations.memory_id AND c.quote = ANY (v_erased_annotations.citation_quotes);
    END LOOP;
END
$$;

-- Return the tenant's settings, then the memory with `memory_id`, unless another erasure has deleted it.
CREATE OR REPLACE FUNCTION memory.load_retained_memory(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.require_active_erasure(access, arguments);
    RETURN NEXT memory.get_tenant_settings();
    RETURN QUERY
    SELECT jsonb_build_object('known', to_jsonb(m)) FROM memory.memories m
    WHERE m.memory_id = CAST(arguments ->> 'memory_id' AS uuid);
END
$$;

-- Store `erasure_filter` on the run. Fail with serialization_failure if the run is no longer at `version_read`.
-- Incrementing `version` also fails the commit of a trace that was filtered before this erasure.
CREATE OR REPLACE FUNCTION memory.store_erasure_filter(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.require_active_erasure(access, arguments);
    UPDATE memory.runs r SET erasure_filter = arguments -> 'erasure_filter', version = r.version + 1
    WHERE r.tenant_id = access ->> 'tenant_id' AND r.run_id = arguments ->> 'run_id'
      AND r.version = CAST(arguments -> 'version_read' AS integer);
    IF NOT FOUND THEN
        RAISE serialization_failure;
    END IF;
END
$$;

-- Reopen the closed runs that have an exhaustive erasure filter, except those that another erasure has yet to process.
-- Called by the commit that completes an erasure.
CREATE OR REPLACE FUNCTION memory.reopen_filtered_runs() RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    v_tenant_id text := memory.caller('tenant');
    v_pending_run_ids text[] := ARRAY(
        SELECT unnest(memory.list_subject_run_ids(jsonb_build_object('kind', e.kind, 'targets', e.targets), '', NULL))
        FROM memory.erasures e
        WHERE e.tenant_id = v_tenant_id AND e.targets IS NOT NULL AND e.kind = 'memories'
    );
BEGIN
    UPDATE memory.runs r SET closed = false
    WHERE r.tenant_id = v_tenant_id AND r.closed AND r.erasure_filter -> 'is_exhaustive' = 'true'
      AND r.run_id <> ALL (v_pending_run_ids);
    RETURN true;
END
$$;

-- Raise MP002 (`StaleTrace`) if an erasure has deleted the trace received at `p_received_at` and then reopened its run.
-- Called by each commit that stores the content of a trace.
CREATE OR REPLACE FUNCTION memory.require_unerased_trace(p_received_at timestamptz) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF memory.caller('filtered_run') IS NOT NULL AND NOT EXISTS (
        SELECT FROM memory.traces t
        WHERE t.tenant_id = memory.caller('tenant') AND t.run_id = memory.caller('run')
          AND t.received_at = p_received_at
    ) THEN
        RAISE SQLSTATE 'MP002';
    END IF;
    RETURN true;
END
$$;

-- Return the episodes of runs that an erasure closed before migration 0016, which may contain erased text.
-- Called by the sweep.
CREATE OR REPLACE FUNCTION memory.list_unchecked_episodes(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN QUERY
    SELECT to_jsonb(s.memory_id) FROM memory.runs r, LATERAL (
        SELECT s.memory_id FROM memory.sightings s
        WHERE s.tenant_id = r.tenant_id AND s.run_id = r.run_id AND s.quotes <> '[]' OFFSET 0
    ) s
    WHERE r.tenant_id = access ->> 'tenant_id' AND r.closed AND r.erasure_filter -> 'is_exhaustive' = 'false'
      AND (
          SELECT m.memory_class = 'Episodic' AND m.reconfirmations = 0 FROM memory.memories m
          WHERE m.memory_id = s.memory_id
      )
    LIMIT CAST(arguments -> 'limit' AS integer);
END
$$;
