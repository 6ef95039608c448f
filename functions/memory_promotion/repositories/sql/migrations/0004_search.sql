-- The search projection: a copy of each memory's text, and all that decides who finds it, so that a
-- search scans one narrow table. The artifact store holds the original.
CREATE TABLE memory.documents (
    document_id bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    -- The episodes of one run have consecutive places, and share all but the low 20 bits. Others lie far apart.
    place bigint NOT NULL,
    expires_at timestamptz NOT NULL,
    valid_from timestamptz NOT NULL,
    valid_to timestamptz,
    standing_weight double precision NOT NULL,
    -- A very short memory matches easily and says little.
    weight double precision NOT NULL
        GENERATED ALWAYS AS (standing_weight * power(CAST(least(term_count + 1, 40) AS float8) / 12, 0.15)) STORED,
    memory_id uuid PRIMARY KEY REFERENCES memory.memories ON DELETE CASCADE,
    owner uuid NOT NULL,
    term_count integer NOT NULL,
    subject_key integer,
    asks boolean NOT NULL,
    in_graph boolean NOT NULL DEFAULT false,
    -- Current, and found by all who reach its owner.
    settled boolean NOT NULL GENERATED ALWAYS AS (
        valid_to IS NULL AND (audience = 'scope' OR (audience = 'contributors' AND scope IN ('Run', 'User')))
    ) STORED,
    tenant_id text NOT NULL,
    scope text NOT NULL,
    audience text NOT NULL,
    memory_class text,
    -- In line while it fits a page: out of line, every comparison would cost a second lookup.
    embedding halfvec({dimensions}) STORAGE MAIN NOT NULL,
    text_hash text NOT NULL,
    text text NOT NULL
);

-- With what the policy reads, so that a large owner's memories are counted from the index alone.
CREATE INDEX documents_by_owner ON memory.documents (owner, in_graph, memory_class)
    INCLUDE (document_id, term_count, audience, tenant_id, memory_id);
CREATE INDEX documents_by_place ON memory.documents (owner, place);
CREATE INDEX graph ON memory.documents USING hnsw (embedding halfvec_ip_ops) WHERE in_graph;

ALTER TABLE memory.documents ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY follows_memory ON memory.documents TO memory_app
    USING (
        tenant_id = (SELECT memory.caller('tenant'))
        AND (
            owner = ANY (CAST((SELECT memory.caller_owners()) AS uuid[]))
            OR (SELECT true FROM memory.memories m WHERE m.memory_id = documents.memory_id)
        )
    );
GRANT SELECT, INSERT, UPDATE, DELETE ON memory.documents TO memory_app;
CREATE POLICY graph_builder ON memory.documents TO memory_jobs USING (true);
GRANT SELECT (document_id, owner, settled, in_graph), UPDATE (in_graph) ON memory.documents TO memory_jobs;

-- BM25's inverted index. It is a table under a btree, because row-level security keeps `@@` off GIN.
CREATE TABLE memory.postings (
    document_id bigint NOT NULL,
    owner uuid NOT NULL,
    frequency integer NOT NULL,
    term_count integer NOT NULL,
    term text COLLATE "C" NOT NULL,
    tenant_id text NOT NULL,
    PRIMARY KEY (owner, term, document_id) INCLUDE (frequency, term_count, tenant_id)
);

CREATE INDEX postings_by_document ON memory.postings (document_id);

ALTER TABLE memory.postings ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY follows_owner ON memory.postings TO memory_app
    USING (
        tenant_id = (SELECT memory.caller('tenant'))
        AND (
            owner = ANY (CAST((SELECT memory.caller_owners()) AS uuid[]))
            OR (SELECT memory.caller('oversight')) = 'tenant'
        )
    );
GRANT SELECT, INSERT, DELETE ON memory.postings TO memory_app;
