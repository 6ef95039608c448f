"""Use cases for feedback, decay and skill proposals."""
