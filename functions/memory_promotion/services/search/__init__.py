"""Use cases for search and indexing."""
