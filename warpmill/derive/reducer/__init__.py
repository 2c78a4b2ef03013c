"""The steps that a reduction tries. Each offers programs that are simpler than one, and need not compute the same."""
