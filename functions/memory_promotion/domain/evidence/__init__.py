"""Business rules for evidence checks."""
