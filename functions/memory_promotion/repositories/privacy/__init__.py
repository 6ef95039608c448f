"""Repositories for erasures and access requests."""
