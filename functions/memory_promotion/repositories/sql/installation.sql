-- Creates the tables that record what is installed. It runs before every migration, so it must be idempotent.

CREATE SCHEMA IF NOT EXISTS memory;

DO $$
BEGIN
    IF to_regclass('memory.installed') IS NULL THEN
        CREATE TABLE memory.installed (name text PRIMARY KEY, fingerprint text NOT NULL);
        ALTER TABLE memory.installed ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE POLICY migrator ON memory.installed TO CURRENT_USER USING (true);
    END IF;
END
$$;

-- A single row that names the embedding space of all stored vectors.
DO $$
BEGIN
    IF to_regclass('memory.vector_space') IS NULL THEN
        CREATE TABLE memory.vector_space (
            only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
            space text NOT NULL,
            -- The embedding space that the latest migration was configured with.
            wanted text NOT NULL,
            -- True if an operator has allowed the next migration to drop the vectors.
            may_change boolean NOT NULL DEFAULT false,
            -- False from a change of embedder until the reindex ends.
            filled boolean NOT NULL DEFAULT true,
            -- The cursor of the reindex in progress, or NULL if there is none.
            progress jsonb
        );
        ALTER TABLE memory.vector_space ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE POLICY migrator ON memory.vector_space TO CURRENT_USER USING (true);
    END IF;
END
$$;
