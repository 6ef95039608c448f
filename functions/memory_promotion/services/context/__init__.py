"""Use cases for prompt context."""
