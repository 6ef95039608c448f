"""Use cases for human review."""
