"""Converts Markdown and HTML to text."""
