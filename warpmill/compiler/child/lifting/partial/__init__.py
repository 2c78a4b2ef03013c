"""The kernels of a file that cannot be imported, from running only the statements that they need."""
