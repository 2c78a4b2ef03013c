"""Read Python functions into the typed tree: the kernel, its helpers, and the math library."""
