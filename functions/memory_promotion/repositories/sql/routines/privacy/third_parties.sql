-- Separates a user's own data from other people's, for an access request and for a single user's export.

-- Return whether someone other than the run's user wrote a message in the user role.
CREATE OR REPLACE FUNCTION memory.has_other_speakers(p_run_id text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_tenant_id text := memory.caller('tenant');
BEGIN
    IF EXISTS (SELECT FROM memory.excerpts e WHERE e.tenant_id = v_tenant_id AND e.run_id = p_run_id) THEN
        RETURN
            EXISTS (
                SELECT FROM memory.excerpts e
                WHERE e.tenant_id = v_tenant_id AND e.run_id = p_run_id AND e.role = 'other'
            )
            -- Two speakers can both have the role 'user', if each was the only speaker in one trace of the run.
            OR (SELECT count(DISTINCT lower(e.speaker)) > 1 FROM memory.excerpts e
                WHERE e.tenant_id = v_tenant_id AND e.run_id = p_run_id AND e.role = 'user' AND e.speaker IS NOT NULL);
    END IF;
    -- Without excerpts, use the quotes. This is less precise: a quote from a pasted document also has the role 'other'.
    RETURN EXISTS (
        SELECT FROM memory.sightings s
        WHERE s.tenant_id = v_tenant_id AND s.run_id = p_run_id AND s.quotes @> '[{"role": "other"}]'
    );
END
$$;

-- Return whether the sighting of `p_memory_id` by `p_run_id` quotes anyone but the user. In a run with other speakers,
-- the assistant and its tools may repeat their text, so only the user's quotes are safe to export.
CREATE OR REPLACE FUNCTION memory.has_other_speaker_quotes(p_memory_id uuid, p_run_id text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM memory.sightings s, jsonb_array_elements(s.quotes) q
        WHERE s.memory_id = p_memory_id AND s.run_id = p_run_id AND q ->> 'role' IS DISTINCT FROM 'user'
    );
END
$$;

-- Return whether the memory's user wrote its remark. The audit trail stores the author as a keyed hash.
CREATE OR REPLACE FUNCTION memory.has_own_remark(p_memory memory.memories) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN p_memory.remark IS NOT NULL AND coalesce((
        SELECT a.action = 'Forget' OR a.actor = CAST(memory.compute_target_key('actor', p_memory.user_id) AS text)
        FROM memory.audit_records a
        WHERE a.memory_id = p_memory.memory_id AND a.action IN ('Archive', 'Revoke', 'Reopen', 'Forget')
        ORDER BY a.version DESC LIMIT 1
    ), false);
END
$$;

-- Return `p_actor`, or its pseudonym if it differs from `p_user_id`, the exported user.
-- A tenant's export passes a NULL `p_user_id`, and gets `p_actor` unchanged.
CREATE OR REPLACE FUNCTION memory.get_exported_actor(p_actor text, p_user_id text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN CASE
        WHEN p_actor <> p_user_id THEN CAST(memory.compute_target_key('actor', p_actor) AS text)
        ELSE p_actor
    END;
END
$$;
