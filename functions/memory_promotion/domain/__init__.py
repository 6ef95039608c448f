"""Business rules, with no I/O. The time and the configuration are passed as arguments."""
