"""Writes stored rows as a dataset folder, as an HTML report, or as a script that repeats a check."""
