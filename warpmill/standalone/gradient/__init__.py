"""Reverse-mode differentiation of the tree. A plain gradient is made first, and the passes then simplify it."""
