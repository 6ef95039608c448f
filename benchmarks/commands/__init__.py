"""Times every `memprom` command at a base size and at ten times that size."""
