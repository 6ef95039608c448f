"""Long-running fault, crash and soak tests. docs/benchmarks.md has their results."""
