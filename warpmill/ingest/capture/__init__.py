"""Kernels as a running program launches them, with their arguments."""
