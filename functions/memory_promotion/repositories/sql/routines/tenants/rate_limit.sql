-- Enforces the request rate limit of each tenant.

-- Take `seconds` from the tenant's token bucket, whose capacity is `burst_seconds`.
-- Return the seconds until the bucket has tokens again, which is negative if it still has some.
CREATE OR REPLACE FUNCTION memory.consume_request_quota(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.ensure_tenant_context(access);
    -- Losing this update in a crash is acceptable, so do not hold the row lock during a WAL flush.
    PERFORM set_config('synchronous_commit', 'off', true);
    RETURN QUERY
    UPDATE memory.tenants t
    SET requests_paid_at = make_interval(secs => CAST(arguments ->> 'seconds' AS float8))
        + greatest(t.requests_paid_at, now() - make_interval(secs => CAST(arguments ->> 'burst_seconds' AS float8)))
    WHERE t.tenant_id = memory.caller('tenant')
    RETURNING to_jsonb(extract(epoch FROM t.requests_paid_at - now()));
END
$$;
