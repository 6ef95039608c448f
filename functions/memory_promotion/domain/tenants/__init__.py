"""Business rules for tenant settings, consent and rate limits."""
