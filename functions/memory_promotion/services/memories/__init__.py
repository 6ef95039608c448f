"""Use cases for stored memories."""
