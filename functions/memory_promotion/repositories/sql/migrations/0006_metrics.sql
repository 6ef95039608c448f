-- The cross-tenant role may count memories. These columns hold no text, and no id but the tenant's.
CREATE POLICY counted ON memory.memories FOR SELECT TO memory_jobs USING (true);
GRANT SELECT (tenant_id, memory_class, state, scope) ON memory.memories TO memory_jobs;
