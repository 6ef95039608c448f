"""Business rules for the promotion gate."""
