-- Loads the erasures that an import from a file must respect.

-- Return the time of the latest erasure of the caller's user, project or tenant. Then return the owner's other imported
-- runs (those that match `run_id_pattern`) from which a memory has been erased.
CREATE OR REPLACE FUNCTION memory.load_import_erasures(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_user_id text := access ->> 'user_id';
    v_project_id text := CASE
        WHEN jsonb_array_length(access -> 'project_ids') = 1 THEN access -> 'project_ids' ->> 0
    END;
BEGIN
    -- Without oversight, row-level security shows a writer only the run in `access`.
    PERFORM memory.set_access_context(access || '{"oversight": "tenant"}');
    RETURN NEXT jsonb_build_object('erased_at', (
        SELECT max(e.requested_at) FROM memory.erasures e
        WHERE e.tenant_id = access ->> 'tenant_id' AND e.target_keys[1] = ANY (ARRAY[
            memory.compute_target_key('user', v_user_id), memory.compute_target_key('project', v_project_id),
            memory.compute_target_key('tenant', '')
        ])
    ));
    RETURN QUERY
    SELECT with_size.run FROM (
        SELECT to_jsonb(r) || '{"private_turns": null}' AS run,
               sum(octet_length(CAST(r.erasure_filter AS text)) + 1000) OVER (ORDER BY r.created_at DESC, r.run_id)
                   AS total_byte_count
        FROM memory.runs r
        WHERE r.tenant_id = access ->> 'tenant_id' AND r.erasure_filter IS NOT NULL AND r.run_id <> access ->> 'run_id'
          AND r.run_id ~ (arguments ->> 'run_id_pattern')
          AND (
              r.user_id = v_user_id
              OR (v_user_id IS NULL AND r.user_id IS NULL AND r.project_id IS NOT DISTINCT FROM v_project_id)
          )
    ) with_size WHERE memory.is_within_size_limit(with_size.total_byte_count);
END
$$;
