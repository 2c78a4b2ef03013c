"""Typed edits of a kernel's source, to derive new kernels from it or to reduce it."""
