"""API request and response models that no business rule needs."""
