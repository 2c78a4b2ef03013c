"""Edit a kernel's source: to derive new kernels from it, or to reduce it to the cause of a mismatch."""
