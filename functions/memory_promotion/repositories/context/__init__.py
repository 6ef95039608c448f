"""Repositories for prompt context, policies and preferences."""
