"""Use cases for tenant settings, consent and rate limits."""
