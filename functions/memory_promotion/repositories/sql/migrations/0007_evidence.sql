-- Sources are an admin's and the workflow's business. Others only learn, through source_links, that some exist.
CREATE TABLE memory.sources (
    tenant_id text NOT NULL,
    source_id text NOT NULL,
    project_id text,
    run_id text,
    uri text,
    revision uuid NOT NULL,
    digest text NOT NULL,
    ref text NOT NULL,
    indexed boolean NOT NULL,
    stored_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, source_id)
);

ALTER TABLE memory.sources ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY overseen ON memory.sources TO memory_app
    USING (tenant_id = (SELECT memory.caller('tenant')) AND memory.caller_oversees(project_id));
GRANT SELECT, INSERT, UPDATE, DELETE ON memory.sources TO memory_app;

-- The run, project or tenant whose candidates a source bears on. It spares a write an evidence check
-- where there is nothing to check against.
CREATE TABLE memory.source_links (
    tenant_id text NOT NULL,
    source_id text NOT NULL,
    owner uuid NOT NULL,
    PRIMARY KEY (tenant_id, source_id),
    FOREIGN KEY (tenant_id, source_id) REFERENCES memory.sources ON DELETE CASCADE
);

CREATE INDEX sources_by_owner ON memory.source_links (owner);

ALTER TABLE memory.source_links ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY overseen ON memory.source_links TO memory_app
    USING ((
        SELECT true FROM memory.sources s
        WHERE s.tenant_id = source_links.tenant_id AND s.source_id = source_links.source_id
    ));
CREATE POLICY known_to_owner ON memory.source_links FOR SELECT TO memory_app
    USING (tenant_id = (SELECT memory.caller('tenant')) AND owner = ANY (CAST((SELECT memory.caller_owners()) AS uuid[])));
GRANT SELECT, INSERT ON memory.source_links TO memory_app;

CREATE TABLE memory.passages (
    tenant_id text NOT NULL,
    source_id text NOT NULL,
    position integer NOT NULL,
    project_id text,
    embedding halfvec({dimensions}) STORAGE MAIN NOT NULL,
    text text NOT NULL,
    PRIMARY KEY (tenant_id, source_id, position),
    FOREIGN KEY (tenant_id, source_id) REFERENCES memory.sources ON DELETE CASCADE
);

ALTER TABLE memory.passages ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY overseen ON memory.passages TO memory_app
    USING (
        tenant_id = (SELECT memory.caller('tenant'))
        AND ((SELECT memory.caller('oversight')) = 'tenant' OR memory.caller_oversees(project_id))
    );
GRANT SELECT, INSERT ON memory.passages TO memory_app;

-- The ids of the source events that have been acted on. Without them, a deletion that is delivered
-- again could remove a source that was put back in between.
CREATE TABLE memory.source_events (
    tenant_id text NOT NULL,
    event_id text NOT NULL,
    seen_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant_id, event_id)
);

ALTER TABLE memory.source_events ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY overseen ON memory.source_events TO memory_app
    USING (tenant_id = (SELECT memory.caller('tenant')) AND memory.caller('oversight') IS NOT NULL);
GRANT SELECT, INSERT ON memory.source_events TO memory_app;

-- What contributors cited. The source need not exist yet.
CREATE TABLE memory.citations (
    tenant_id text NOT NULL,
    memory_id uuid NOT NULL REFERENCES memory.memories ON DELETE CASCADE,
    source_id text NOT NULL,
    quote text,
    PRIMARY KEY (memory_id, source_id)
);

CREATE INDEX citations_by_source ON memory.citations (tenant_id, source_id);

ALTER TABLE memory.citations ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY follows_memory ON memory.citations TO memory_app
    USING (tenant_id = (SELECT m.tenant_id FROM memory.memories m WHERE m.memory_id = citations.memory_id));
GRANT SELECT, INSERT, DELETE ON memory.citations TO memory_app;

-- What the check found. A quote goes with its source, at once.
CREATE TABLE memory.evidence (
    tenant_id text NOT NULL,
    memory_id uuid NOT NULL REFERENCES memory.memories ON DELETE CASCADE,
    source_id text NOT NULL,
    uri text,
    project_id text,
    quote text NOT NULL,
    support text NOT NULL,
    cited boolean NOT NULL,
    PRIMARY KEY (memory_id, source_id),
    FOREIGN KEY (tenant_id, source_id) REFERENCES memory.sources ON DELETE CASCADE
);

CREATE INDEX evidence_by_source ON memory.evidence (tenant_id, source_id);

ALTER TABLE memory.evidence ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
-- The whole tenant may read a memory that rests on one project's source, but not that source's words.
CREATE POLICY follows_memory_and_project ON memory.evidence TO memory_app
    USING (
        tenant_id = (SELECT m.tenant_id FROM memory.memories m WHERE m.memory_id = evidence.memory_id)
        AND (project_id IS NULL OR project_id = ANY (memory.caller_projects()) OR memory.caller_oversees(project_id))
    );
GRANT SELECT, INSERT, DELETE ON memory.evidence TO memory_app;

-- The memories that are still to be checked. A source has one queue, and so has each batch of candidates.
CREATE TABLE memory.evidence_queue (
    tenant_id text NOT NULL,
    queue_id uuid NOT NULL,
    memory_id uuid NOT NULL REFERENCES memory.memories ON DELETE CASCADE,
    PRIMARY KEY (queue_id, memory_id)
);

CREATE INDEX queued_memories ON memory.evidence_queue (memory_id);

ALTER TABLE memory.evidence_queue ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY follows_memory ON memory.evidence_queue TO memory_app
    USING (tenant_id = (SELECT m.tenant_id FROM memory.memories m WHERE m.memory_id = evidence_queue.memory_id));
GRANT SELECT, INSERT, DELETE ON memory.evidence_queue TO memory_app;
