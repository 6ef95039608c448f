-- One vector for each segment of a long memory. The hourly indexing function fills it for stored memories.
-- It has no fixed dimensions, because a change of embedder replaces every memory's document.
ALTER TABLE memory.documents ADD COLUMN segment_embeddings halfvec[];
ALTER TABLE memory.documents ALTER COLUMN segment_embeddings SET STORAGE EXTERNAL;
CREATE INDEX documents_with_segments ON memory.documents (owner, document_id) WHERE segment_embeddings IS NOT NULL;
CREATE INDEX documents_without_segments ON memory.documents (tenant_id, memory_id)
    WHERE memory_id IS NOT NULL AND segment_embeddings IS NULL AND octet_length(text) > 500;

-- Why the trace failed: a reason code and the service's own error message, which holds no memory text.
ALTER TABLE memory.traces ADD COLUMN failure jsonb;

-- When the job's execution used up its retries because a dependency was unavailable.
ALTER TABLE memory.jobs ADD COLUMN stalled_at timestamptz;
CREATE INDEX stalled_jobs ON memory.jobs (tenant_id, stalled_at) WHERE stalled_at IS NOT NULL;
GRANT UPDATE (stalled_at) ON memory.jobs TO memory_jobs;

-- The figures count these steps by their time.
CREATE INDEX audit_outcomes_by_time ON memory.audit_records (tenant_id, at)
    WHERE from_state = 'InReview' OR action IN ('PolicyAutoPromote', 'UserConfirmed', 'ReviewApproved', 'UsedSuccessfully');
