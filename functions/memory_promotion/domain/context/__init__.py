"""Business rules for prompt context."""
