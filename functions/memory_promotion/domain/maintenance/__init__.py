"""Business rules for the sweep, integrity checks and recovery."""
