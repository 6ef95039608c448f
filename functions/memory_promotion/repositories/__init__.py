"""Typed access to the SQL routines."""
