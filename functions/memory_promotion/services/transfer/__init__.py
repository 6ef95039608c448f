"""Use cases for export and restore."""
