"""Each module's `seed_data(tenant, user, run_id)` inserts that user's rows into one feature's tables."""
