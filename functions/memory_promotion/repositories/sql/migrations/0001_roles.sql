-- The roles, and the functions that row-level security is written in.
-- The migrating role owns everything. It is no superuser, and neither of the others owns anything.

CREATE EXTENSION IF NOT EXISTS vector;

-- Roles belong to the cluster, so another database may have made them already.
DO $$
BEGIN
    IF to_regrole('memory_app') IS NULL THEN
        CREATE ROLE memory_app;
    END IF;
    IF to_regrole('memory_jobs') IS NULL THEN
        CREATE ROLE memory_jobs;
    END IF;
END
$$;

GRANT USAGE ON SCHEMA memory TO memory_app, memory_jobs;

-- One value for the tenant, scope, scope id and agent. uuid equality is leakproof, so policies leave
-- indexes on it usable.
CREATE FUNCTION memory.owner_key(tenant_id text, scope text, scope_id text, agent_id text) RETURNS uuid
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    RETURN CAST(encode(substr(sha256(convert_to(
        CAST(jsonb_build_array(tenant_id, scope, scope_id, agent_id) AS text), 'UTF8')), 1, 16), 'hex') AS uuid);
END
$$;

-- memory.enter() sets these for one transaction. Unset or left over, they are null and match nothing.
CREATE FUNCTION memory.caller(name text) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN nullif(current_setting('memory.' || name, true), '');

CREATE FUNCTION memory.caller_owners() RETURNS uuid[]
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CAST(memory.caller('owners') AS uuid[]);

CREATE FUNCTION memory.caller_projects() RETURNS text[]
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CAST(memory.caller('projects') AS text[]);

CREATE FUNCTION memory.caller_oversees(project_id text) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE memory.caller('oversight')
    WHEN 'tenant' THEN true
    WHEN 'projects' THEN coalesce(project_id = ANY (memory.caller_projects()), false)
    ELSE false
END;
