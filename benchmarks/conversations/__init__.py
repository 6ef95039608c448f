"""Data sets and metrics of the `conversations` benchmark. This package imports only the standard library."""
