"""A pytest plugin for testing agents and publishers against the real service."""
