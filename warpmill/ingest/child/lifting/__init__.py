"""Lifting: writing a live kernel as a standalone source that gives the same IR."""
