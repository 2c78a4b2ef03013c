"""Passes that simplify a function without changing what it does."""
