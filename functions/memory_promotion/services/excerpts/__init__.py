"""Use cases that store and withdraw excerpts."""
