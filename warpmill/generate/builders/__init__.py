"""The state of a program while it grows."""
