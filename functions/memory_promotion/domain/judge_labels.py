"""The labels that a judge assigns to a pair of texts."""

from enum import StrEnum


class Support(StrEnum):
    """How a passage supports a claim."""

    STATED = "stated"
    IMPLIED = "implied"
    CONTRADICTED = "contradicted"
    SILENT = "silent"


class Relation(StrEnum):
    """How two memories are related.

    `SAME` merges them and `REPLACES` supersedes one, both without review, so an uncertain judge must return
    `DIFFERENT`.
    """

    SAME = "same"
    REPLACES = "replaces"
    DIFFERENT = "different"
