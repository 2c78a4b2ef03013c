"""Growing a kernel from a spec: a typed tree, move by move, under a policy."""
