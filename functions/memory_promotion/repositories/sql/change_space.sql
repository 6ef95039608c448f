-- Drops every stored vector and starts a reindex, after a change of embedder.
-- It rewrites no row, so its duration does not depend on the table sizes.

ALTER TABLE memory.documents DROP COLUMN embedding, ADD COLUMN embedding halfvec({dimensions}) STORAGE MAIN;
CREATE INDEX graph ON memory.documents USING hnsw (embedding halfvec_ip_ops) WHERE in_graph;
ALTER TABLE memory.passages DROP COLUMN embedding, ADD COLUMN embedding halfvec({dimensions}) STORAGE MAIN;

UPDATE memory.vector_space SET space = wanted, may_change = false, filled = false, progress = '{}';
