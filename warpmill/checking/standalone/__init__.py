"""Checking standalone code: laying out its launches, running it, and comparing its results with the reference."""
