"""The two database drivers, and the migration runner."""
