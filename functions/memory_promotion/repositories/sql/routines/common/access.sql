-- Sets the transaction-local `memory.*` settings that row-level security reads, and defines shared helpers.
--
-- A routine that Python calls takes `access` (the caller) and `arguments`, and returns one JSON value per row.
-- That is one Data API call in its own transaction, and each row stays well below the Data API's limit of 64 KB.
-- Routines run with the caller's privileges, so table grants and policies apply inside them.
--
-- Other parameters have the prefix `p_` and variables have `v_`, so that neither can be mistaken for a column.

-- Set the tenant, user, run, projects and visible owners of `access` for the current transaction.
CREATE OR REPLACE FUNCTION memory.set_access_context(access jsonb) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    v_tenant_id text := access ->> 'tenant_id';
    v_user_id text := access ->> 'user_id';
    v_agent_id text := access ->> 'agent_id';
    v_run_id text := access ->> 'run_id';
    v_project_ids text[] := ARRAY(SELECT jsonb_array_elements_text(access -> 'project_ids'));
    v_owners uuid[] := ARRAY[memory.owner_key(v_tenant_id, 'Tenant', NULL, NULL),
                           memory.owner_key(v_tenant_id, 'Shared', NULL, NULL)];
    v_excerpt_owners uuid[] := '{}';
    v_project_id text;
    v_tenant record;
    v_pool_owners uuid[];
    v_is_eraser boolean := access @> '{"eraser": true}';
    v_is_run_closed boolean;
    v_is_run_filtered boolean;
    -- Receives the results of set_config(). An assignment is faster than PERFORM, which starts the executor.
    v_unused_result text;
BEGIN
    -- Disable sequential scans, so that a plan cached while a table was small still uses an index. Disable bitmap
    -- scans, which would read and sort all rows after a cursor for every page.
    v_unused_result := set_config('enable_seqscan', 'off', true)
        || set_config('enable_bitmapscan', 'off', true)
        || set_config('plan_cache_mode', 'force_generic_plan', true)
        || set_config('jit', 'off', true)
        || set_config('memory.tenant', v_tenant_id, true)
        || set_config('memory.user', coalesce(v_user_id, ''), true)
        || set_config('memory.named_run', coalesce(v_run_id, ''), true)
        || set_config('memory.projects', CAST(v_project_ids AS text), true)
        || set_config(
            'memory.confined', CASE WHEN access -> 'confined_to_projects' = 'true' THEN 'yes' ELSE '' END, true
        )
        || set_config('memory.oversight', coalesce(access ->> 'oversight', ''), true);

    SELECT t.hash_key, t.consents, t.settings -> 'readShared' = 'false' AS is_pool_disabled,
           EXISTS (
               SELECT FROM memory.erasures e WHERE e.tenant_id = v_tenant_id AND e.targets IS NOT NULL
           ) AS has_active_erasure
    INTO v_tenant FROM memory.tenants t WHERE t.tenant_id = v_tenant_id;
    IF v_tenant.consents <> '{}' THEN
        v_pool_owners := ARRAY(
            SELECT memory.owner_key('', 'Pool', consent_kind, NULL) FROM unnest(v_tenant.consents) consent_kind
        );
        v_owners := v_owners || v_pool_owners;
    END IF;
    v_unused_result := set_config('memory.key', coalesce(CAST(v_tenant.hash_key AS text), ''), true)
        || set_config(
            'memory.pools',
            CASE WHEN v_tenant.is_pool_disabled THEN '' ELSE coalesce(CAST(v_pool_owners AS text), '') END, true
        )
        || set_config('memory.eraser', CASE WHEN v_is_eraser THEN 'yes' ELSE '' END, true)
        || set_config(
            'memory.erasing', CASE WHEN v_tenant.has_active_erasure AND NOT v_is_eraser THEN 'yes' ELSE '' END, true
        );

    -- If row-level security hides the run, v_run_id becomes NULL, so naming another user's run grants no access.
    IF v_run_id IS NOT NULL THEN
        SELECT r.run_id, r.closed, r.erasure_filter IS NOT NULL INTO v_run_id, v_is_run_closed, v_is_run_filtered
        FROM memory.runs r WHERE r.tenant_id = v_tenant_id AND r.run_id = v_run_id;
    END IF;
    IF v_run_id IS NOT NULL THEN
        v_owners := v_owners || memory.owner_key(v_tenant_id, 'Run', v_run_id, NULL);
        v_excerpt_owners := v_excerpt_owners || memory.owner_key(v_tenant_id, 'RunExcerpts', v_run_id, NULL);
        IF v_agent_id IS NOT NULL THEN
            v_owners := v_owners || memory.owner_key(v_tenant_id, 'Run', v_run_id, v_agent_id);
            v_excerpt_owners := v_excerpt_owners || memory.owner_key(v_tenant_id, 'RunExcerpts', v_run_id, v_agent_id);
        END IF;
    END IF;
    IF v_user_id IS NOT NULL THEN
        v_owners := v_owners || memory.owner_key(v_tenant_id, 'User', v_user_id, NULL);
        v_excerpt_owners := v_excerpt_owners || memory.owner_key(v_tenant_id, 'UserExcerpts', v_user_id, NULL);
        IF v_agent_id IS NOT NULL THEN
            v_owners := v_owners || memory.owner_key(v_tenant_id, 'User', v_user_id, v_agent_id);
            v_excerpt_owners := v_excerpt_owners
                || memory.owner_key(v_tenant_id, 'UserExcerpts', v_user_id, v_agent_id);
        END IF;
    END IF;
    FOREACH v_project_id IN ARRAY v_project_ids LOOP
        v_owners := v_owners || memory.owner_key(v_tenant_id, 'Project', v_project_id, NULL);
    END LOOP;

    v_unused_result := set_config('memory.run', coalesce(v_run_id, ''), true)
        || set_config('memory.open_run', CASE WHEN NOT v_is_run_closed THEN v_run_id ELSE '' END, true)
        || set_config('memory.filtered_run', CASE WHEN v_is_run_filtered THEN v_run_id ELSE '' END, true)
        -- A search ranks `memory_owners` and `excerpt_owners` separately.
        -- Row-level security reads their union, `owners`.
        || set_config('memory.memory_owners', CAST(v_owners AS text), true)
        || set_config('memory.excerpt_owners', CAST(v_excerpt_owners AS text), true)
        || set_config('memory.owners', CAST(v_owners || v_excerpt_owners AS text), true);
    RETURN true;
END
$$;

-- Call set_access_context(), and create the tenant's row if this is the tenant's first call.
CREATE OR REPLACE FUNCTION memory.ensure_tenant_context(access jsonb) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF memory.set_access_context(access) AND memory.caller('key') IS NULL THEN
        INSERT INTO memory.tenants (tenant_id) VALUES (access ->> 'tenant_id') ON CONFLICT DO NOTHING;
        PERFORM memory.set_access_context(access);
    END IF;
    RETURN true;
END
$$;

-- Wait for the tenant's in-flight writes, and block new ones until this transaction ends.
CREATE OR REPLACE FUNCTION memory.lock_tenant_writes(p_tenant_id text) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1, hashtext(p_tenant_id));
    RETURN true;
END
$$;

-- Call ensure_tenant_context() under the tenant's shared write lock.
-- Return the actor's keyed hash, which identifies the actor in audit records.
CREATE OR REPLACE FUNCTION memory.set_writer_context(access jsonb) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    v_unused_result text;
BEGIN
    PERFORM pg_advisory_xact_lock_shared(1, hashtext(access ->> 'tenant_id'));
    v_unused_result := memory.ensure_tenant_context(access);
    v_unused_result := set_config(
        'memory.writer',
        CAST(memory.owner_key(memory.caller('key'), 'writer', access ->> 'actor', access ->> 'user_id') AS text),
        true
    );
    RETURN CAST(memory.owner_key(memory.caller('key'), 'actor', access ->> 'actor', NULL) AS text);
END
$$;

CREATE OR REPLACE FUNCTION memory.parse_uuid_array(p_json_array jsonb) RETURNS uuid[]
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(SELECT CAST(jsonb_array_elements_text(p_json_array) AS uuid));
END
$$;

CREATE OR REPLACE FUNCTION memory.get_tenant_settings() RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((
        SELECT jsonb_build_object('settings', t.settings, 'consents', t.consents) FROM memory.tenants t
        WHERE t.tenant_id = memory.caller('tenant')
    ), '{"settings": {}, "consents": []}');
END
$$;

-- Allow `p_role_name` to log in with `p_password`. Only the role that runs the migrations may call this.
-- ALTER ROLE accepts no bound parameters, so format() quotes both values.
CREATE OR REPLACE FUNCTION memory.allow_login(p_role_name text, p_password text) RETURNS jsonb
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER ROLE %I LOGIN PASSWORD %L', p_role_name, p_password);
    RETURN 'true';
END
$$;
