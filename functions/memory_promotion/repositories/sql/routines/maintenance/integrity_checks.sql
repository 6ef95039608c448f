-- Verifies the audit trail, and the consistency of memories and excerpts with their search documents.

-- Return the seal of `p_record`: a hash of its fields and the tenant's `hash_key`.
-- Computing a seal therefore requires read access to the tenant's row.
CREATE OR REPLACE FUNCTION memory.compute_audit_seal(p_record memory.audit_records, p_tenant_id text, p_actor text)
RETURNS bytea
LANGUAGE sql STABLE AS $$
    SELECT sha256(convert_to(concat_ws(
        '|', memory.caller('key'), p_tenant_id, p_record.memory_id, p_record.version, p_record.action,
        p_record.from_state, p_record.to_state, coalesce(p_record.reason, ''), p_actor, extract(epoch FROM p_record.at)
    ), 'UTF8'))
$$;

-- Wait for in-flight writes, then return the latest `recorded_at` of the tenant's audit records.
-- All records up to that timestamp are committed, so the next checkpoint can end there.
CREATE OR REPLACE FUNCTION memory.get_audit_watermark(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.lock_tenant_writes(access ->> 'tenant_id'), memory.set_access_context(access);
    RETURN QUERY
    SELECT to_jsonb(a.recorded_at) FROM memory.audit_records a WHERE a.tenant_id = access ->> 'tenant_id'
    ORDER BY a.recorded_at DESC LIMIT 1;
END
$$;

-- Return the count and the digest of the audit records in the period (`after`, `until`].
-- With `limit`, shorten the period to about that many records.
CREATE OR REPLACE FUNCTION memory.compute_audit_checkpoint(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_tenant_id text := access ->> 'tenant_id';
    v_period_start timestamptz := arguments ->> 'after';
    v_period_end timestamptz := arguments ->> 'until';
BEGIN
    PERFORM memory.set_access_context(access);
    IF arguments ? 'limit' THEN
        v_period_end := least(v_period_end, (
            SELECT a.recorded_at FROM memory.audit_records a
            WHERE a.tenant_id = v_tenant_id AND a.recorded_at > v_period_start
            ORDER BY a.recorded_at OFFSET CAST(arguments -> 'limit' AS integer) LIMIT 1
        ));
    END IF;
    RETURN QUERY
    SELECT jsonb_build_object(
        'after', v_period_start, 'until', v_period_end, 'records', count(*),
        'digest', encode(sha256(coalesce(string_agg(a.seal, '' ORDER BY a.memory_id, a.version), '')), 'hex')
    )
    FROM memory.audit_records a
    WHERE a.tenant_id = v_tenant_id AND a.recorded_at > v_period_start AND a.recorded_at <= v_period_end;
END
$$;

-- Check about 5,000 audit records after the timestamp `after`. Return the next cursor and the record count, then each
-- memory whose audit trail has a modified record or a gap, or whose row was deleted without an Erase record.
CREATE OR REPLACE FUNCTION memory.check_audit(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_tenant_id text := access ->> 'tenant_id';
    v_period_start timestamptz := arguments ->> 'after';
    v_period_end timestamptz;
BEGIN
    PERFORM memory.set_access_context(access);
    SELECT max(p.recorded_at) INTO v_period_end FROM (
        SELECT a.recorded_at FROM memory.audit_records a
        WHERE a.tenant_id = v_tenant_id AND a.recorded_at > v_period_start ORDER BY a.recorded_at LIMIT 5000
    ) p;
    RETURN QUERY
    WITH checked_records AS MATERIALIZED (
        SELECT a.memory_id, CASE
            WHEN a.seal <> memory.compute_audit_seal(a, a.tenant_id, a.actor)
                THEN 'an audit record does not match its seal'
            WHEN a.version > 1 AND a.from_state IS DISTINCT FROM (
                SELECT b.to_state FROM memory.audit_records b
                WHERE b.memory_id = a.memory_id AND b.version = a.version - 1
            ) THEN 'an audit record is missing'
            WHEN a.action <> 'Erase' AND (SELECT true FROM memory.memories m WHERE m.memory_id = a.memory_id) IS NULL
                 AND (
                     SELECT true FROM memory.audit_records b
                     WHERE b.memory_id = a.memory_id AND b.version = a.version + 1
                 ) IS NULL
                THEN 'it is gone, and no erasure is on record'
        END AS problem
        FROM memory.audit_records a
        WHERE a.tenant_id = v_tenant_id AND a.recorded_at > v_period_start AND a.recorded_at <= v_period_end
    )
    SELECT jsonb_build_object('last', v_period_end, 'checked', (SELECT count(*) FROM checked_records))
    UNION ALL
    (SELECT to_jsonb(c) FROM checked_records c WHERE c.problem IS NOT NULL LIMIT 1000);
END
$$;

-- Return a page of memories, each with the expected digest of its artifact, and any inconsistency between its row,
-- audit trail, search document and postings.
CREATE OR REPLACE FUNCTION memory.check_memories(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN QUERY
    SELECT jsonb_build_object(
        'memory_id', m.memory_id, 'version', m.version, 'subject', m.subject, 'predicate', m.predicate,
        'content_hash', m.content_hash,
        'ref', CASE WHEN m.state <> 'Deleted' THEN m.summary_ref END,
        'digest', encode(sha256(convert_to(d.text, 'UTF8')), 'hex'), 'problem', CASE
            WHEN (m.version, m.state) IS DISTINCT FROM (a.version, a.to_state)
                THEN 'its state is not where its audit trail ends'
            WHEN (m.state = 'Deleted') <> (d.memory_id IS NULL) THEN 'its search entry is missing, or outlived it'
            WHEN m.state = 'Deleted' THEN NULL
            WHEN (d.audience, d.memory_class, d.expires_at, d.valid_from, d.valid_to, d.tenant_id)
                 IS DISTINCT FROM (m.audience, m.memory_class, m.expires_at, m.occurred_at, m.valid_to, m.tenant_id)
                 OR (d.owner <> m.owner AND (d.shared_as IS NULL OR m.state <> 'Promoted'))
                 THEN 'its search entry differs from its row'
            WHEN d.term_count > (
                SELECT coalesce(sum(p.frequency), 0) FROM memory.postings p WHERE p.document_id = d.document_id
            ) THEN 'some of its keywords are missing'
        END
    )
    FROM (
        SELECT * FROM memory.memories m
        WHERE m.tenant_id = access ->> 'tenant_id' AND m.memory_id > CAST(arguments ->> 'after' AS uuid)
        ORDER BY m.memory_id LIMIT CAST(arguments -> 'limit' AS integer)
    ) m
    LEFT JOIN LATERAL (SELECT * FROM memory.documents d WHERE d.memory_id = m.memory_id LIMIT 1) d ON true
    LEFT JOIN LATERAL (
        SELECT * FROM memory.audit_records a WHERE a.memory_id = m.memory_id ORDER BY a.version DESC LIMIT 1
    ) a ON true
    ORDER BY m.memory_id;
END
$$;

-- Check a page of excerpts.
-- Return the last id and the excerpt count, then each excerpt whose search document or postings are inconsistent.
CREATE OR REPLACE FUNCTION memory.check_excerpts(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN QUERY
    WITH checked_excerpts AS MATERIALIZED (
        SELECT e.excerpt_id, CASE
            WHEN e.is_withdrawn
                THEN CASE WHEN d.document_id IS NOT NULL THEN 'it is withdrawn, and still has a search entry' END
            WHEN d.document_id IS NULL THEN 'its search entry is missing'
            WHEN d.owner <> e.owner THEN 'its search entry has another owner'
            WHEN p.has_other_owner THEN 'some of its keywords have another owner'
            WHEN d.term_count > p.term_count THEN 'some of its keywords are missing'
        END AS problem
        FROM (
            SELECT e.excerpt_id, e.owner, e.is_withdrawn FROM memory.excerpts e
            WHERE e.tenant_id = access ->> 'tenant_id' AND e.excerpt_id > CAST(arguments ->> 'after' AS uuid)
            ORDER BY e.excerpt_id LIMIT CAST(arguments -> 'limit' AS integer)
        ) e
        LEFT JOIN LATERAL (
            SELECT d.document_id, d.owner, d.term_count FROM memory.documents d
            WHERE d.excerpt_id = e.excerpt_id LIMIT 1
        ) d ON true,
        LATERAL (
            SELECT coalesce(sum(p.frequency), 0) AS term_count, bool_or(p.owner <> e.owner) AS has_other_owner
            FROM memory.postings p WHERE p.document_id = d.document_id
        ) p
    )
    SELECT jsonb_build_object(
        'last_excerpt_id', (SELECT c.excerpt_id FROM checked_excerpts c ORDER BY c.excerpt_id DESC LIMIT 1),
        'excerpt_count', (SELECT count(*) FROM checked_excerpts)
    )
    UNION ALL
    SELECT to_jsonb(c) FROM checked_excerpts c WHERE c.problem IS NOT NULL;
END
$$;
