-- Finds and deletes expired data for the sweep.

-- Return the tenant's settings, then up to `limit` memories, as many as fit in one result. If the cursor `after` is
-- set, page through all memories in id order. Otherwise return those that have expired at `now` or, if there are none,
-- those whose review deadline has passed.
CREATE OR REPLACE FUNCTION memory.load_memories_to_sweep(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_tenant_id text := access ->> 'tenant_id';
    v_now timestamptz := arguments ->> 'now';
    v_after_memory_id uuid := arguments ->> 'after';
    v_limit integer := arguments -> 'limit';
    v_memories memory.memories[];
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN NEXT memory.get_tenant_settings();
    IF v_after_memory_id IS NOT NULL THEN
        v_memories := ARRAY(
            SELECT m FROM memory.memories m
            WHERE m.tenant_id = v_tenant_id AND m.memory_id > v_after_memory_id AND m.state <> 'Deleted'
            ORDER BY m.memory_id LIMIT v_limit
        );
    ELSE
        v_memories := ARRAY(
            SELECT m FROM memory.memories m
            WHERE m.tenant_id = v_tenant_id AND m.expires_at <= v_now AND m.state <> 'Deleted'
            ORDER BY m.expires_at LIMIT v_limit
        );
    END IF;
    IF v_after_memory_id IS NULL AND cardinality(v_memories) = 0 THEN
        v_memories := ARRAY(
            SELECT m FROM memory.memories m
            WHERE m.tenant_id = v_tenant_id AND m.state = 'InReview' AND m.review_deadline <= v_now
            LIMIT v_limit
        );
    END IF;
    RETURN QUERY
    SELECT with_size.item FROM (
        SELECT jsonb_build_object('known', to_jsonb(m), 'text', t.text) AS item,
               sum(memory.estimate_row_bytes(m, t.text)) OVER (ROWS UNBOUNDED PRECEDING) AS total_byte_count
        FROM unnest(v_memories) m,
            LATERAL (SELECT CASE WHEN m.reinforcements > 0 THEN memory.get_unproposed_procedure_text(m) END AS text) t
    ) with_size
    WHERE memory.is_within_size_limit(with_size.total_byte_count);
END
$$;

-- Store `swept_version` and `digest_sent_on` if they are set. Return the tenant's row without its hash key.
CREATE OR REPLACE FUNCTION memory.get_or_update_sweep_state(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.set_access_context(access);
    IF arguments <> '{}' THEN
        UPDATE memory.tenants t
        SET swept_version = coalesce(CAST(arguments -> 'swept_version' AS integer), t.swept_version),
            digest_sent_on = coalesce(CAST(arguments ->> 'digest_sent_on' AS date), t.digest_sent_on)
        WHERE t.tenant_id = access ->> 'tenant_id';
    END IF;
    RETURN QUERY SELECT to_jsonb(t) - 'hash_key' FROM memory.tenants t WHERE t.tenant_id = access ->> 'tenant_id';
END
$$;

-- Return whether `p_timestamp` is at or before the retention cutoff of the project of `p_run_id`.
-- `p_cutoffs` maps each project that has its own settings to its cutoff, and the empty string to the tenant's cutoff.
CREATE OR REPLACE FUNCTION memory.is_past_retention(
    p_timestamp timestamptz, p_tenant_id text, p_run_id text, p_cutoffs jsonb
) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT p_timestamp <= CAST(coalesce(p_cutoffs ->> r.project_id, p_cutoffs ->> '') AS timestamptz)
    FROM memory.runs r WHERE r.tenant_id = p_tenant_id AND r.run_id = p_run_id
$$;

-- Delete up to `limit` traces that are past their retention cutoff in `before` and are not pending. Return their
-- artifact keys. `latest` is the latest of those cutoffs, and bounds the index scan.
CREATE OR REPLACE FUNCTION memory.delete_expired_traces(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_tenant_id text := access ->> 'tenant_id';
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN QUERY
    DELETE FROM memory.traces WHERE ctid = ANY (ARRAY(
        SELECT t.ctid FROM memory.traces t
        WHERE t.tenant_id = v_tenant_id AND t.received_at <= CAST(arguments ->> 'latest' AS timestamptz)
          AND t.status <> 'pending'
          AND memory.is_past_retention(t.received_at, v_tenant_id, t.run_id, arguments -> 'before')
        LIMIT CAST(arguments -> 'limit' AS integer)
    ))
    RETURNING to_jsonb(trace_ref);
END
$$;

CREATE OR REPLACE FUNCTION memory.delete_expired_rejections(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_tenant_id text := access ->> 'tenant_id';
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN QUERY
    DELETE FROM memory.gate_results WHERE ctid = ANY (ARRAY(
        SELECT g.ctid FROM memory.gate_results g
        WHERE g.tenant_id = v_tenant_id AND g.outcome = 'rejected'
          AND g.gated_at <= CAST(arguments ->> 'latest' AS timestamptz)
          AND memory.is_past_retention(g.gated_at, v_tenant_id, g.run_id, arguments -> 'before')
        LIMIT CAST(arguments -> 'limit' AS integer)
    ))
    RETURNING to_jsonb(result_id);
END
$$;

-- Return the keys in `refs`, of the form `tenants/TENANT/AREA/ID...`, that no row references.
-- With `are_recent`, exclude the keys of runs that still accept writes: two requests of one run can write the same
-- artifact, and the other request may be about to commit its row.
CREATE OR REPLACE FUNCTION memory.find_orphaned_artifacts(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_tenant_id text := access ->> 'tenant_id';
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN QUERY
    WITH input_refs AS MATERIALIZED (
        SELECT ref, split_part(ref, '/', 3) AS area, split_part(ref, '/', 4) AS id
        FROM jsonb_array_elements_text(arguments -> 'refs') ref
    ), key_prefixes AS MATERIALIZED (
        SELECT area, CAST(id AS uuid) AS id FROM (SELECT DISTINCT area, id FROM input_refs) f
        WHERE pg_input_is_valid(id, 'uuid')
    ), runs AS MATERIALIZED (
        SELECT r.* FROM key_prefixes f, LATERAL (SELECT * FROM memory.runs r WHERE r.run_key = f.id LIMIT 1) r
        WHERE f.area = 'runs'
    )
    SELECT to_jsonb(ref) FROM (
        SELECT ref FROM input_refs
        EXCEPT
        SELECT g.ref FROM input_refs g JOIN runs r ON g.id = CAST(r.run_key AS text)
        WHERE arguments -> 'are_recent' = 'true'
          AND NOT (r.closed OR memory.under_erasure(r.user_id, r.project_id, r.run_id, NULL))
        EXCEPT
        SELECT unnest(ARRAY(
            SELECT s.wording_ref FROM memory.sightings s WHERE s.tenant_id = v_tenant_id AND s.run_id = r.run_id
        )) FROM runs r
        EXCEPT
        SELECT unnest(ARRAY(
            SELECT t.trace_ref FROM memory.traces t WHERE t.tenant_id = v_tenant_id AND t.run_id = r.run_id
        )) FROM runs r
        EXCEPT
        SELECT unnest((
            SELECT ARRAY[m.summary_ref, m.proposal ->> 'ref'] FROM memory.memories m
            WHERE m.memory_id = f.id AND m.state <> 'Deleted'
        )) FROM key_prefixes f WHERE f.area = 'memories'
        EXCEPT
        SELECT s.ref FROM memory.sources s
        WHERE s.tenant_id = v_tenant_id AND EXISTS (SELECT FROM key_prefixes WHERE area = 'sources')
    ) orphaned;
END
$$;

CREATE OR REPLACE FUNCTION memory.count_pending_reviews(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN QUERY
    SELECT jsonb_build_object('reason', m.review_reason, 'count', count(*), 'next_deadline', min(m.review_deadline))
    FROM memory.memories m WHERE m.tenant_id = access ->> 'tenant_id' AND m.state = 'InReview'
    GROUP BY m.review_reason ORDER BY count(*) DESC, m.review_reason;
END
$$;
