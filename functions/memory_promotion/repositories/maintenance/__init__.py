"""Repositories for the sweep, integrity checks, recovery and metrics."""
