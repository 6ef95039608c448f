-- Erases excerpts: deletes those of erased runs, and withdraws those that state erased memories.

-- Return the excerpts of `p_run_id` that contain a term key or a long number of a memory in `p_memory_ids` that the run
-- stated. Terms are matched against an excerpt's text, question, statement and speaker.
-- If one of those memories is Deleted, its terms are unknown, so return all of the run's excerpts.
CREATE OR REPLACE FUNCTION memory.find_excerpts_with_erased_terms(p_memory_ids uuid[], p_run_id text) RETURNS uuid[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_tenant_id text := memory.caller('tenant');
    v_erased_keys text[];
    v_key_set jsonb;
    v_number_pattern text;
BEGIN
    IF NOT EXISTS (SELECT FROM memory.excerpts e WHERE e.tenant_id = v_tenant_id AND e.run_id = p_run_id) THEN
        RETURN '{}';
    END IF;
    v_erased_keys := memory.find_erased_term_keys(p_memory_ids, p_run_id);
    v_key_set := (SELECT jsonb_object_agg(term_key, true) FROM unnest(v_erased_keys) term_key);
    v_number_pattern := memory.build_erased_number_pattern(p_memory_ids, p_run_id);
    RETURN ARRAY(
        SELECT e.excerpt_id
        FROM memory.excerpts e,
            LATERAL (SELECT d.document_id, d.text FROM memory.documents d WHERE d.excerpt_id = e.excerpt_id LIMIT 1) d
        WHERE e.tenant_id = v_tenant_id AND e.run_id = p_run_id AND (
            v_erased_keys IS NULL
            OR (
                SELECT true FROM memory.postings p
                WHERE p.document_id = d.document_id AND v_key_set ? memory.get_term_key(p.term) LIMIT 1
            )
            OR (v_number_pattern IS NOT NULL AND memory.join_digit_groups(d.text) ~ v_number_pattern)
        )
    );
END
$$;

-- Return the excerpts that an erasure of the kind `memories` withdraws. A dry run counts them.
CREATE OR REPLACE FUNCTION memory.find_erasable_excerpts(p_subject jsonb) RETURNS uuid[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_memory_ids uuid[] := memory.parse_uuid_array(p_subject -> 'targets');
    -- When an erasure is repeated after a restore, retain what another run stated after the original request.
    v_before timestamptz := coalesce(p_subject ->> 'before', 'infinity');
BEGIN
    RETURN ARRAY(
        SELECT stating.excerpt_id
        FROM (
            SELECT DISTINCT unnest(memory.find_stating_excerpts(memory_id)) FROM unnest(v_memory_ids) memory_id
        ) stating(excerpt_id)
        WHERE (
            SELECT e.received_at <= v_before AND NOT e.is_withdrawn FROM memory.excerpts e
            WHERE e.excerpt_id = stating.excerpt_id
        )
        UNION
        SELECT unnest(memory.find_excerpts_with_erased_terms(v_memory_ids, run_id))
        FROM unnest(memory.list_subject_run_ids(p_subject, '', NULL)) run_id
    );
END
$$;

-- Delete up to `limit` excerpts of the runs in `run_keys`. Return their count.
CREATE OR REPLACE FUNCTION memory.delete_run_excerpts(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_run_ids text[];
    v_excerpt_ids uuid[];
BEGIN
    PERFORM memory.set_access_context(access);
    v_run_ids := ARRAY(
        SELECT r.run_id FROM memory.runs r WHERE r.run_key = ANY (memory.parse_uuid_array(arguments -> 'run_keys'))
    );
    v_excerpt_ids := ARRAY(
        SELECT e.excerpt_id FROM memory.excerpts e
        WHERE e.tenant_id = access ->> 'tenant_id' AND e.run_id = ANY (v_run_ids)
        LIMIT CAST(arguments -> 'limit' AS integer)
    );
    PERFORM memory.delete_excerpts(v_excerpt_ids);
    RETURN NEXT to_jsonb(cardinality(v_excerpt_ids));
END
$$;

-- Set `project_id` on the excerpts that `p_run_id` stored before it had a project.
-- The project's erasure and settings select excerpts by that column.
CREATE OR REPLACE FUNCTION memory.update_excerpt_project(p_run_id text, p_project_id text) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    v_tenant_id text := memory.caller('tenant');
    v_oversight text := coalesce(memory.caller('oversight'), '');
BEGIN
    -- Without oversight, row-level security hides the excerpts of the run's other agents.
    PERFORM set_config('memory.oversight', 'tenant', true);
    UPDATE memory.excerpts e SET project_id = p_project_id
    WHERE e.tenant_id = v_tenant_id AND e.run_id = p_run_id AND e.project_id IS NULL;
    PERFORM set_config('memory.oversight', v_oversight, true);
    RETURN true;
END
$$;
