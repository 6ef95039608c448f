"""Reads and writes the files of `ingest`, `import` and `export`."""
