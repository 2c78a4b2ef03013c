"""Runs a kernel's source text on NumPy, with Warp's meaning. Imports neither Warp nor the generator."""
