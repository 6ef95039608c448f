"""Rules for excerpts: the verbatim chunks of a conversation."""
