"""Repositories for search, segment vectors and indexing."""
