-- Reads the identity that associates the database with its artifacts.

-- Return the database's creation time. An artifact that is older belongs to another database.
-- Return no row if the time is unknown, or if a data directory already ties the artifacts to this database.
CREATE OR REPLACE FUNCTION memory.load_database_creation_time(access jsonb, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE sql STABLE AS $$
    SELECT to_jsonb(i.created_at) FROM memory.database_identity i
    WHERE i.created_at IS NOT NULL AND NOT i.has_data_directory
$$;
