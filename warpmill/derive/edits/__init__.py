"""The edits. Each takes a program and returns another, or None if it does not apply."""
