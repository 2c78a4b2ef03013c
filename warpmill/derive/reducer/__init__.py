"""The reducer: shrink a kernel to the few lines that cause its mismatch."""
