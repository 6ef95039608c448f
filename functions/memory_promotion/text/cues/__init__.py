"""Recognizes English phrases that change how a message is stored or recalled."""
