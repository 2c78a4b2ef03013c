"""Taking kernels that people wrote, from their files or from a running program, to be checked like generated ones."""
