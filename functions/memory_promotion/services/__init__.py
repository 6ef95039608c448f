"""Use cases, and the ports through which they call external systems."""
