"""Kernels that people wrote, through the same pipeline as generated ones."""
