"""Use cases for evidence checks."""
