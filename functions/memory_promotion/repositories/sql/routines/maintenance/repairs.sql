-- Finds stored or restored memories of release 0.1.0 that the current rules would not have produced.

-- Return the tenant's settings, then the extracted episodes that are served to a whole project without a review.
-- An episode counts as extracted if one of its sightings has quotes.
CREATE OR REPLACE FUNCTION memory.load_unreviewed_episodes(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_tenant_id text := access ->> 'tenant_id';
    v_limit integer := arguments -> 'limit';
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN NEXT memory.get_tenant_settings();
    RETURN QUERY
    SELECT jsonb_build_object(
        'known', to_jsonb(m),
        'text', (SELECT d.text FROM memory.documents d WHERE d.memory_id = m.memory_id),
        'has_private_copy', EXISTS (
            SELECT FROM memory.memories p
            WHERE p.content_hash = m.content_hash AND p.end_reason IS NULL AND p.owner = memory.owner_key(
                v_tenant_id, CASE WHEN m.user_id IS NULL THEN 'Run' ELSE 'User' END,
                coalesce(m.user_id, m.origin_run_id), m.agent_id
            )
        )
    )
    FROM memory.memories m
    WHERE m.tenant_id = v_tenant_id AND m.scope = 'Project' AND m.memory_class = 'Episodic' AND m.decision_id IS NULL
      AND m.classifier_version <> 'outline' AND (m.audience = 'scope' OR m.state = 'Decayed')
      AND (SELECT true FROM memory.sightings s WHERE s.memory_id = m.memory_id AND s.quotes <> '[]' LIMIT 1)
    ORDER BY m.memory_id LIMIT v_limit;
END
$$;

-- Return the ids of approved memories that were archived because a later review timed out.
CREATE OR REPLACE FUNCTION memory.list_timed_out_approvals(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_tenant_id text := access ->> 'tenant_id';
    v_limit integer := arguments -> 'limit';
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN QUERY
    SELECT to_jsonb(m.memory_id) FROM memory.memories m
    WHERE m.tenant_id = v_tenant_id AND m.suspended_decision_id IS NOT NULL AND m.state = 'Archived'
      AND m.end_reason = 'review_timeout'
    ORDER BY m.memory_id LIMIT v_limit;
END
$$;

-- Return the live statements that the extractor `classifier_version` produced from the caller's run, and that no other
-- run has stated. Decayed, accepted and pinned memories are excluded.
CREATE OR REPLACE FUNCTION memory.list_statements_by_version(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN QUERY
    SELECT with_size.statement FROM (
        SELECT jsonb_build_object('memory_id', m.memory_id, 'text', d.text, 'quotes', s.quotes) AS statement,
               sum(octet_length(d.text || CAST(s.quotes AS text)) + 100) OVER (ORDER BY m.memory_id) AS total_byte_count
        FROM memory.sightings s,
            LATERAL (SELECT * FROM memory.memories m WHERE m.memory_id = s.memory_id LIMIT 1) m,
            LATERAL (SELECT d.text FROM memory.documents d WHERE d.memory_id = s.memory_id LIMIT 1) d
        WHERE s.tenant_id = access ->> 'tenant_id' AND s.run_id = access ->> 'run_id'
          AND m.classifier_version = arguments ->> 'classifier_version' AND m.memory_class <> 'Episodic'
          AND m.end_reason IS NULL AND m.state <> 'Decayed' AND m.reconfirmations = 0 AND m.decision_id IS NULL
          AND NOT m.pinned
    ) with_size WHERE memory.is_within_size_limit(with_size.total_byte_count);
END
$$;
