"""Implementations of the ports for PostgreSQL, AWS and models."""
