"""The edits. Each takes a program and gives another, or None where it does not apply."""
