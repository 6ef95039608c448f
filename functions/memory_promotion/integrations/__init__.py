"""Adapters for agent frameworks. `langchain`, `mcp` and `strands` each need the extra of the same name."""
