"""Use cases for the sweep, integrity checks and recovery."""
