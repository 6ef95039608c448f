"""Use cases for the promotion gate."""
