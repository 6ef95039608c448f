"""Business rules for search."""
