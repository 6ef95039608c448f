"""Each module's `measure_section(environment)` yields rows of the report."""
