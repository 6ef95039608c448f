-- Set once a memory that the run stated has been erased. Its hashes keep that text out of the run's later writes.
ALTER TABLE memory.runs ADD COLUMN erasure_filter jsonb;
-- Digests of its private turns, which a later trace may contain without their marker.
ALTER TABLE memory.runs ADD COLUMN private_turns jsonb;
GRANT UPDATE (erasure_filter, private_turns) ON memory.runs TO memory_app;
CREATE INDEX closed_runs ON memory.runs (tenant_id, run_id) WHERE closed;

-- What each run claimed, so that its erasure can take that back. `confidence` is NULL in earlier rows.
ALTER TABLE memory.sightings
    ADD COLUMN memory_class text,
    ADD COLUMN confidence double precision,
    ADD COLUMN user_confirmed boolean,
    ADD COLUMN pinned boolean;
GRANT UPDATE (actor, quotes) ON memory.sightings TO memory_app;

CREATE INDEX sightings_by_actor ON memory.sightings (tenant_id, actor) WHERE actor IS DISTINCT FROM user_id;
CREATE INDEX traces_by_actor ON memory.traces (tenant_id, actor);
CREATE INDEX excerpts_of_other_speakers ON memory.excerpts (tenant_id, run_id) WHERE role = 'other';

-- Earlier erasures recorded nothing of the erased text, so their runs stay closed and any quote may contain it.
-- An episode keeps its quotes, by which the next sweep finds and erases it.
ALTER TABLE memory.runs NO FORCE ROW LEVEL SECURITY;
ALTER TABLE memory.sightings NO FORCE ROW LEVEL SECURITY;
ALTER TABLE memory.memories NO FORCE ROW LEVEL SECURITY;
UPDATE memory.runs SET erasure_filter = '{"is_exhaustive": false}' WHERE closed;
UPDATE memory.sightings s SET quotes = '[]'
FROM memory.runs r, memory.memories m
WHERE r.closed AND s.tenant_id = r.tenant_id AND s.run_id = r.run_id AND m.memory_id = s.memory_id
  AND (m.memory_class IS DISTINCT FROM 'Episodic' OR m.reconfirmations > 0);
ALTER TABLE memory.runs FORCE ROW LEVEL SECURITY;
ALTER TABLE memory.sightings FORCE ROW LEVEL SECURITY;
ALTER TABLE memory.memories FORCE ROW LEVEL SECURITY;
