-- Reads and updates workflow jobs and outbox events.

-- Finish the jobs in `p_job_ids`: delete those without a task token, and mark the others and return their tokens.
-- The UPDATE takes the row lock that store_task_token() waits for, so a concurrent token is either returned here or not
-- stored.
CREATE OR REPLACE FUNCTION memory.finish_jobs(p_job_ids jsonb, p_now timestamptz) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_job_ids uuid[] := memory.parse_uuid_array(p_job_ids);
BEGIN
    RETURN QUERY
    WITH finished AS (
        UPDATE memory.jobs j SET finished = true, due_at = p_now WHERE j.job_id = ANY (v_job_ids)
        RETURNING j.job_id, j.task_token
    )
    SELECT jsonb_build_object('job_id', job_id, 'task_token', task_token) FROM finished WHERE task_token IS NOT NULL;
    DELETE FROM memory.jobs j WHERE j.job_id = ANY (v_job_ids) AND j.task_token IS NULL;
END
$$;

-- Delete the published events in `event_ids`, and the finished jobs in `job_ids`, whose executions have been resumed.
CREATE OR REPLACE FUNCTION memory.acknowledge_deliveries(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    -- The cross-tenant role `memory_jobs` passes a null `access`, because its policies read no access context.
    IF access <> 'null' THEN
        PERFORM memory.set_writer_context(access);
    END IF;
    -- If a crash loses this commit, the relay resends the events, which at-least-once delivery allows.
    PERFORM set_config('synchronous_commit', 'off', true);
    DELETE FROM memory.outbox o
    WHERE o.event_id = ANY (memory.parse_uuid_array(arguments -> 'event_ids'));
    IF arguments -> 'job_ids' <> '[]' THEN
        DELETE FROM memory.jobs j
        WHERE j.finished AND j.job_id = ANY (memory.parse_uuid_array(arguments -> 'job_ids'));
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION memory.load_job(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM memory.set_access_context(access);
    RETURN QUERY
    SELECT to_jsonb(j) FROM memory.jobs j WHERE j.job_id = CAST(arguments ->> 'job_id' AS uuid) AND NOT j.finished;
END
$$;

-- Store `task_token` and `execution_arn` if the job's current token equals `in_place_of`, which may be null.
-- Return the job as it was before the update, or no row if the job has finished.
CREATE OR REPLACE FUNCTION memory.store_task_token(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_job memory.jobs;
BEGIN
    PERFORM memory.set_access_context(access);
    SELECT * INTO v_job FROM memory.jobs j
    WHERE j.job_id = CAST(arguments ->> 'job_id' AS uuid) AND NOT j.finished FOR UPDATE;
    IF FOUND THEN
        UPDATE memory.jobs j SET task_token = arguments ->> 'task_token', execution_arn = arguments ->> 'execution_arn'
        WHERE j.job_id = v_job.job_id AND j.task_token IS NOT DISTINCT FROM arguments ->> 'in_place_of';
        RETURN NEXT to_jsonb(v_job);
    END IF;
END
$$;

-- Set `stalled_at` to `now` on the job that `traceRef`, `sourceId` or `eventId` identifies, in that order of
-- precedence. `eventId` alone is insufficient, because a job that an external event started has a different id.
CREATE OR REPLACE FUNCTION memory.mark_job_stalled(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_tenant_id text := access ->> 'tenant_id';
    v_job_ids uuid[];
BEGIN
    PERFORM memory.set_access_context(access);
    IF arguments ->> 'traceRef' IS NOT NULL THEN
        v_job_ids := ARRAY(
            SELECT t.trace_id FROM memory.traces t
            WHERE t.tenant_id = v_tenant_id AND t.run_id = arguments ->> 'runId'
              AND arguments ->> 'traceRef' IN (t.trace_ref, t.inbox_ref)
        );
    ELSIF arguments ->> 'sourceId' IS NOT NULL THEN
        v_job_ids := ARRAY(
            SELECT s.revision FROM memory.sources s
            WHERE s.tenant_id = v_tenant_id AND s.source_id = arguments ->> 'sourceId'
        );
    ELSIF pg_input_is_valid(arguments ->> 'eventId', 'uuid') THEN
        v_job_ids := ARRAY[CAST(arguments ->> 'eventId' AS uuid)];
    END IF;
    UPDATE memory.jobs j SET stalled_at = CAST(arguments ->> 'now' AS timestamptz) WHERE j.job_id = ANY (v_job_ids);
END
$$;

-- The remaining routines are for the cross-tenant role, `memory_jobs`.

-- Make stalled jobs due at `now`: each tenant's `probe_limit` oldest, or all of a tenant's jobs if the latest
-- `stalled_at` is at or before `outage_ended_before`.
CREATE OR REPLACE FUNCTION memory.release_stalled_jobs(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE memory.jobs j SET due_at = least(j.due_at, CAST(arguments ->> 'now' AS timestamptz)), stalled_at = NULL
    WHERE j.job_id = ANY (ARRAY(
        SELECT stalled.job_id FROM (
            SELECT s.job_id, row_number() OVER (PARTITION BY s.tenant_id ORDER BY s.stalled_at) AS job_rank,
                   max(s.stalled_at) OVER (PARTITION BY s.tenant_id) AS last_stalled_at
            FROM memory.jobs s WHERE s.stalled_at IS NOT NULL
        ) stalled
        WHERE stalled.job_rank <= CAST(arguments -> 'probe_limit' AS integer)
           OR stalled.last_stalled_at <= CAST(arguments ->> 'outage_ended_before' AS timestamptz)
    ));
END
$$;

CREATE OR REPLACE FUNCTION memory.list_unsent_events(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE sql AS $$
    SELECT to_jsonb(o) FROM memory.outbox o
    WHERE o.created_at <= CAST(arguments ->> 'before' AS timestamptz)
      AND (arguments ->> 'after' IS NULL OR o.event_id > CAST(arguments ->> 'after' AS uuid))
    ORDER BY o.event_id LIMIT CAST(arguments -> 'limit' AS integer)
$$;

CREATE OR REPLACE FUNCTION memory.list_due_jobs(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE sql AS $$
    SELECT to_jsonb(j) FROM memory.jobs j
    WHERE j.due_at <= CAST(arguments ->> 'before' AS timestamptz)
      AND (arguments ->> 'after' IS NULL OR j.job_id > CAST(arguments ->> 'after' AS uuid))
    ORDER BY j.job_id LIMIT CAST(arguments -> 'limit' AS integer)
$$;

CREATE OR REPLACE FUNCTION memory.postpone_jobs(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE memory.jobs j SET due_at = n.due_at, attempts = n.attempts, stalled_at = NULL
    FROM jsonb_to_recordset(arguments -> 'jobs') AS n(job_id uuid, due_at timestamptz, attempts integer)
    WHERE j.job_id = n.job_id AND NOT j.finished;
END
$$;
