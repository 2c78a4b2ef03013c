"""Judging a real program's launches: overruns, races, and values that a gradient needs and does not get."""
