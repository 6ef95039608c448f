"""The rule-based language model and judge, for English. They need no hosted model."""
