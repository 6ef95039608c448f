"""Business rules for human review."""
