"""Use cases for erasures and access requests."""
