-- The application checks which embedder the vectors are from. The cross-tenant role keeps a reindex's place.
CREATE POLICY checked ON memory.vector_space FOR SELECT TO memory_app USING (true);
GRANT SELECT (only_row, space, filled) ON memory.vector_space TO memory_app;
CREATE POLICY reindexer ON memory.vector_space TO memory_jobs USING (true);
GRANT SELECT, UPDATE (may_change, filled, progress) ON memory.vector_space TO memory_jobs;

-- It learns which tenants there are. Their texts are read as the application, one tenant at a time.
CREATE POLICY reindexed_in_turn ON memory.tenants FOR SELECT TO memory_jobs USING (true);
GRANT SELECT (tenant_id) ON memory.tenants TO memory_jobs;

-- On the table, since a change of embedder replaces the column and would drop a grant on that.
GRANT UPDATE ON memory.passages TO memory_app;
