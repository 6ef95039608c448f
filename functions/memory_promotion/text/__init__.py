"""Text processing that does not depend on the memory model."""
