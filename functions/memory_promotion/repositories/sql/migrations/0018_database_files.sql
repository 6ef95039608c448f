-- Set once the database's files no longer hold the erased rows. Only a data directory's sweep can ensure that.
ALTER TABLE memory.erasures ADD COLUMN compacted_at timestamptz;

-- One row, which associates the database with its artifacts.
CREATE TABLE memory.database_identity (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    database_id uuid NOT NULL DEFAULT gen_random_uuid(),
    -- Null if the database is older than this table.
    created_at timestamptz,
    -- A data directory has stored `database_id` with its artifacts, and compares it on every start.
    has_data_directory boolean NOT NULL DEFAULT false
);

-- The routines are installed after all migrations, so a new database has none yet.
INSERT INTO memory.database_identity (created_at)
SELECT CASE WHEN NOT EXISTS (SELECT FROM memory.installed WHERE name = 'routines') THEN now() END;

ALTER TABLE memory.database_identity ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY migrator ON memory.database_identity TO CURRENT_USER USING (true);
CREATE POLICY readable ON memory.database_identity FOR SELECT TO memory_app USING (true);
GRANT SELECT (created_at, has_data_directory) ON memory.database_identity TO memory_app;
