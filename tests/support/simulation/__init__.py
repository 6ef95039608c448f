"""Runs the real handlers on PostgreSQL, with a task order and faults that a seed determines."""
