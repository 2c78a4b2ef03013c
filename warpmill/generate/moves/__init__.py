"""Moves, each of which adds statements to a function."""
