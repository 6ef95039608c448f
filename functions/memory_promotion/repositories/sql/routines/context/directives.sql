-- Reads and writes directives: policies and preferences.

-- Return the directives of the tenant, of the caller's agent, of its user, and of that user and agent together.
CREATE OR REPLACE FUNCTION memory.list_applicable_directives(access jsonb) RETURNS SETOF memory.directives
LANGUAGE sql STABLE AS $$
    SELECT * FROM memory.directives d
    WHERE d.owner = ANY (CAST((SELECT memory.caller_owners()) AS uuid[]))
      AND (d.agent_id IS NULL OR d.agent_id = access ->> 'agent_id')
$$;

-- Return the directives of `p_kind` whose user and agent are exactly those of `access`.
CREATE OR REPLACE FUNCTION memory.list_exact_scope_directives(access jsonb, p_kind text) RETURNS SETOF memory.directives
LANGUAGE sql STABLE AS $$
    SELECT * FROM memory.list_applicable_directives(access) d
    WHERE d.kind = p_kind AND d.user_id IS NOT DISTINCT FROM access ->> 'user_id'
      AND d.agent_id IS NOT DISTINCT FROM access ->> 'agent_id'
$$;

-- Insert or replace a directive, and return it. Store nothing and return no row if its scope would exceed `most`
-- directives or `most_bytes` bytes. Return `being_erased` if its user or tenant is under erasure.
CREATE OR REPLACE FUNCTION memory.put_directive(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_directive memory.directives := jsonb_populate_record(NULL::memory.directives, arguments || access);
BEGIN
    v_directive.updated_by := memory.set_writer_context(access);
    IF memory.under_erasure(v_directive.user_id, NULL, NULL, NULL) THEN
        RETURN NEXT '{"being_erased": true}';
        RETURN;
    END IF;
    -- Without this lock, two concurrent writers could both pass the limit check.
    PERFORM pg_advisory_xact_lock(hashtextextended(CAST(
        memory.owner_key(v_directive.tenant_id, v_directive.kind, v_directive.user_id, v_directive.agent_id) AS text
    ), 0));
    RETURN QUERY
    INSERT INTO memory.directives AS d (
        tenant_id, user_id, agent_id, directive_id, kind, key, text, flags, updated_by, updated_at
    )
    SELECT v_directive.tenant_id, v_directive.user_id, v_directive.agent_id, v_directive.directive_id, v_directive.kind,
           v_directive.key, v_directive.text, v_directive.flags, v_directive.updated_by, v_directive.updated_at
    FROM memory.list_exact_scope_directives(access, v_directive.kind) other_directive
    WHERE other_directive.key <> v_directive.key
    HAVING count(*) < CAST(arguments -> 'most' AS integer)
       AND coalesce(sum(octet_length(other_directive.key || other_directive.text)), 0)
           + octet_length(v_directive.key || v_directive.text) <= CAST(arguments -> 'most_bytes' AS integer)
    ON CONFLICT ON CONSTRAINT one_text_per_key DO UPDATE
    SET text = excluded.text, flags = excluded.flags, updated_by = excluded.updated_by, updated_at = excluded.updated_at
    RETURNING to_jsonb(d);
END
$$;

CREATE OR REPLACE FUNCTION memory.delete_directive(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN QUERY
    DELETE FROM memory.directives d USING memory.list_exact_scope_directives(access, arguments ->> 'kind') target
    WHERE target.key = arguments ->> 'key' AND d.directive_id = target.directive_id
    RETURNING to_jsonb(d);
END
$$;

-- Return a page of directives. If `key` is set or the caller has no oversight, list those that apply to the caller.
-- Otherwise list the tenant's, filtered by the user and agent of `access`.
CREATE OR REPLACE FUNCTION memory.list_directives(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_after_directive_id uuid := coalesce(arguments ->> 'cursor', '00000000-0000-0000-0000-000000000000');
    v_is_applicable_only boolean := access ->> 'oversight' IS NULL OR arguments ? 'key';
BEGIN
    PERFORM memory.set_access_context(access), set_config('plan_cache_mode', 'force_custom_plan', true);
    RETURN QUERY
    SELECT to_jsonb(d) FROM (
        SELECT * FROM memory.list_applicable_directives(access) d
        WHERE v_is_applicable_only AND coalesce(d.key = arguments ->> 'key', true)
        UNION ALL
        SELECT * FROM memory.directives d
        WHERE NOT v_is_applicable_only AND d.tenant_id = access ->> 'tenant_id'
          AND (access ->> 'user_id' IS NULL OR d.user_id = access ->> 'user_id')
          AND (access ->> 'agent_id' IS NULL OR d.agent_id = access ->> 'agent_id')
    ) d
    WHERE d.kind = arguments ->> 'kind' AND d.directive_id > v_after_directive_id
    ORDER BY d.directive_id LIMIT CAST(arguments -> 'limit' AS integer);
END
$$;
