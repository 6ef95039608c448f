"""Business rules for feedback, decay and skill proposals."""
