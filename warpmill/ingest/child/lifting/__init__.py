"""Lifting: writing a live kernel as a self-contained source that gives the same IR."""
