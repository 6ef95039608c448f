-- A trace of this run ended in a request for a credential, so another may start with the bare secret.
ALTER TABLE memory.runs ADD COLUMN has_credential_request boolean NOT NULL DEFAULT false;
GRANT UPDATE (has_credential_request) ON memory.runs TO memory_app;

-- The next sweep applies the current credential scanner and source parser to what this tenant has stored.
-- It is true for the existing tenants only.
ALTER TABLE memory.tenants ADD COLUMN needs_rescan boolean NOT NULL DEFAULT true;
ALTER TABLE memory.tenants ALTER COLUMN needs_rescan SET DEFAULT false;
GRANT UPDATE (needs_rescan) ON memory.tenants TO memory_app;
