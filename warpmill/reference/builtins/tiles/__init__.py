"""Tiles. A lane stands for a whole block of threads."""
