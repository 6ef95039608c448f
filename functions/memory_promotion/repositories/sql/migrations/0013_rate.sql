-- The moment at which the tenant's rate will have paid for all the requests that it has made.
ALTER TABLE memory.tenants ADD COLUMN requests_paid_at timestamptz;
GRANT UPDATE (requests_paid_at) ON memory.tenants TO memory_app;
